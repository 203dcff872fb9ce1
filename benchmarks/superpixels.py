"""Our SLIC beside scikit-image's, on first-component images with glare and background."""

import numpy as np
from skimage.segmentation import slic as their_slic

from benchmarks.common import FULL, model, table
from inference.measuring.superpixels import guide_image, slic
from inference.specimen import Specimen
from tests.support.studio import GRIDS, Studio
from tests.support.yardsticks import quality

COUNT = 1000


def guides(shape, seeds):
    trained, studio = model("superpixel-svm"), Studio(shape, GRIDS[91])
    for seed in seeds:
        *cubes, view = studio.capture(seed, ("interface", "multifocal", "xenograft")[seed % 3])
        measured, screening = trained.card.tissue.apply(trained.measure(Specimen(*cubes)))
        image = trained.card.features.images(measured, screening)[0]
        yield image, measured.reasons == 0, view.truth


def superpixel_quality(seeds=range(510, 516)):
    rows = []
    for shape in ((390, 435), FULL):
        images = list(guides(shape, seeds))
        ours = np.mean([quality(slic(*image, COUNT).image(), truth) for *image, truth in images], 0)
        theirs = np.array(
            [
                np.mean(
                    [
                        quality(
                            their_slic(
                                guide_image(*image),
                                COUNT,
                                compactness,
                                sigma=sigma,
                                channel_axis=None,
                                start_label=0,
                            ),
                            truth,
                        )
                        for *image, truth in images
                    ],
                    axis=0,
                )
                for compactness in (0.01, 0.02, 0.04, 0.08, 0.16, 0.5)
                for sigma in (0, 1)
            ]
        )
        best = theirs.max(axis=0)
        rows.append(
            [
                f"{shape[0]} x {shape[1]}",
                *(f"{v:.2%}" for v in (ours[0], best[0], ours[1], best[1])),
                f"{ours[2]:.0f}",
            ]
        )
    header = [
        "Image",
        "Boundary recall",
        "scikit-image's best",
        "Achievable accuracy",
        "scikit-image's best",
    ]
    return table([*header, "Our superpixels"], rows)
