"""The methods, by name.

A method is a function from `TrainingOptions` to a `Recipe`, and one line here. As with entry
points it is named and not imported, so that `--help` can list it at once.
"""

METHODS = {
    "live": "inference.methods.live:live",
    "superpixel-svm": "inference.methods.mouse_study:superpixel_svm",
    "pca-svm": "inference.methods.mouse_study:pca_svm",
    "pixel-svm": "inference.methods.mouse_study:pixel_svm",
    "patch-cnn": "inference.methods.patient_study:patch_cnn",
    "block-svm": "inference.methods.patient_study:block_svm",
    "knn": "inference.methods.patient_study:knn",
    "logistic": "inference.methods.patient_study:logistic",
    "tree": "inference.methods.patient_study:tree",
    "lda": "inference.methods.patient_study:lda",
}
DEFAULT_METHOD = "live"
# The best of those that train without PyTorch.
PLAIN_METHOD = "logistic"
