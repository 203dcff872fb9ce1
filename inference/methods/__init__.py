"""Each method is a small recipe: features, a classifier, and how scores become a mask.

A new method is a function here or in a new module, and one line in `METHODS`.
"""

from acquisition.errors import InputError
from inference.methods import live, mouse_study, patient_study
from inference.methods.base import Recipe, TrainingOptions

METHODS = {
    "live": live.live,
    "superpixel-svm": mouse_study.superpixel_svm,
    "pca-svm": mouse_study.pca_svm,
    "pixel-svm": mouse_study.pixel_svm,
    "patch-cnn": patient_study.patch_cnn,
    "block-svm": patient_study.block_svm,
    "knn": patient_study.knn,
    "logistic": patient_study.logistic,
    "tree": patient_study.tree,
    "lda": patient_study.lda,
}


def recipe(settings: TrainingOptions) -> Recipe:
    if settings.method not in METHODS:
        raise InputError(
            f"There is no method '{settings.method}'. Choose from {', '.join(METHODS)}."
        )
    return METHODS[settings.method](settings)
