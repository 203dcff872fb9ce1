"""The mouse study's leave-one-out run, from files, beside a stock script."""

import csv
import tempfile
import time
from pathlib import Path

import numpy as np
import spectral
from PIL import Image
from scipy import ndimage
from sklearn.decomposition import PCA

import hypersweep as hs
from benchmarks import peers
from benchmarks.common import run, table, times


def stock_script(cohort):
    """Each cube is read and calibrated once; the basis is fitted per fold, as ours is."""
    mice = []
    for row in csv.DictReader(cohort.read_text().splitlines()):
        cubes = (
            spectral.envi.open(cohort.parent / row[role]) for role in ("cube", "white", "dark")
        )
        reflectance = peers.numpy_reflectance(
            *(cube.open_memmap(interleave="bsq") for cube in cubes)
        )
        sample = reflectance[:, ::12, ::12].reshape(len(reflectance), -1).T
        truth = np.asarray(Image.open(cohort.parent / row["mask"]))
        mice.append((reflectance, sample / sample.sum(axis=1, keepdims=True), truth))
    figures = []
    for held_out, (reflectance, _, truth) in enumerate(mice):
        others = mice[:held_out] + mice[held_out + 1 :]
        pca = PCA(2).fit(np.concatenate([sample for _, sample, _ in others]))
        found = []
        for cube, _, labels in others:
            images = peers.components(cube, pca.mean_, pca.components_)
            found.append(peers.examples(peers.stock_superpixels(images), images, labels))
        svm = peers.fit_svm(*map(np.concatenate, zip(*found, strict=True)))
        images = peers.components(reflectance, pca.mean_, pca.components_)
        segments = peers.stock_superpixels(images)
        mask = ndimage.binary_fill_holes(svm.predict(peers.means(segments, images))[segments])
        figures.append((mask[truth == 1].mean(), 1 - mask[truth == 0].mean()))
    return np.mean(figures, axis=0)


def ours(cohort):
    summary = hs.evaluate(cohort, "superpixel-svm").summary()["all"]["superpixel-svm"]
    return summary["sensitivity"].mean, summary["specificity"].mean


def leave_one_out():
    rows, seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        run("simulate", "cohort", "--preset", "mice", "-o", folder)
        for name, script in (("Stock script", stock_script), ("`hs.evaluate`", ours)):
            started = time.perf_counter()
            figures = script(Path(folder, "cohort.csv"))
            seconds.append(time.perf_counter() - started)
            rows.append(
                [
                    name,
                    f"{seconds[-1]:.1f} s",
                    times(seconds[0] / seconds[-1]),
                    *(f"{v:.2f}" for v in figures),
                ]
            )
    return table(["11 mice, 390 x 435 x 221", "Time", "Ratio", "Sensitivity", "Specificity"], rows)
