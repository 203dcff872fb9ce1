"""Each kernel against the plain SciPy, scikit-learn or scikit-image expression that it replaces."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage, stats
from scipy.spatial.distance import cdist
from skimage import segmentation
from skimage.measure import label
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import hypersweep as hs
from acquisition.arrays import lazy
from inference.features.components import Basis
from inference.features.median_blocks import MedianBlocks, glare_cut
from inference.features.refinement import refine
from inference.measuring.one_pass import block_spectra, measure
from inference.measuring.regions import find_regions
from inference.measuring.superpixels import guide_image, slic
from inference.models.decision import Decision
from inference.models.screening import TOLERANCE
from inference.specimen import Specimen
from inference.training.classifiers import rbf_svm
from tests.support.helpers import STUDIO, WAVELENGTHS
from tests.support.yardsticks import quality

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=20)


def frames_of(*cubes):
    return Specimen(*cubes).frames(WAVELENGTHS)


def block_sums(values):
    rows, cols = (np.arange(0, size, 5) for size in values.shape[-2:])
    return np.add.reduceat(np.add.reduceat(values.astype(float), rows, -2), cols, -1)


def reflectance(cubes):
    values = hs.calibrate(*cubes).data
    return np.where(np.abs(values) <= 1.5, values, np.nan)


def test_the_one_pass_gives_block_means_and_weighted_sums(unseen, random):
    weights = random.normal(size=(3, 31))
    measured = measure(frames_of(*unseen[:3]), weights)
    values = reflectance(unseen[:3])
    np.testing.assert_allclose(
        measured.spectra, block_sums(values) / block_sums(np.ones((103, 139))), atol=1e-6
    )
    expected = np.einsum("kb,byx->ykx", weights, np.nan_to_num(values))
    np.testing.assert_allclose(measured.sums / measured.scales[:, None], expected, atol=1e-5)
    np.testing.assert_array_equal(measured.reasons > 0, np.isnan(values).any(axis=0))


def test_curvature_correction_components_and_superpixel_means(unseen, model):
    spectra = reflectance(unseen[:3]).reshape(31, -1).T
    tissue = spectra[(unseen[3].truth.ravel() < 2) & np.isfinite(spectra).all(axis=1)]
    pca = PCA(2).fit(tissue / tissue.sum(axis=1, keepdims=True, dtype=float))
    basis = Basis.fit(tissue)
    np.testing.assert_allclose(basis.axes, pca.components_, atol=1e-3)

    features = model.card.features.model_copy(update={"basis": basis})
    measured, screening = model.card.tissue.apply(measure(frames_of(*unseen[:3]), basis.weights()))
    valid = measured.reasons == 0
    chosen = spectra[valid.ravel()]
    expected = pca.transform(chosen / chosen.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(
        features.images(measured, screening)[:, valid].T, expected, atol=2e-5
    )
    segments, means, filled = features.segment(measured, screening)
    by_label = [
        ndimage.mean(column, segments.image()[valid], np.flatnonzero(filled))
        for column in expected.T
    ]
    np.testing.assert_allclose(means.T, by_label, atol=2e-5)


@pytest.mark.parametrize("by_rows", [False, True])
def test_median_glare_cut_and_blocks(monkeypatch, by_rows):
    monkeypatch.setattr(lazy, "TILE_VALUES", 60_000)
    values = reflectance(STUDIO.capture(101, "xenograft")[:3])
    values[:, 30:34, 41:45] = 1.2
    data = lazy.LazyArray(
        values.shape, values.dtype, lambda bands, rows: values[bands, rows], by_rows
    )
    measured = measure(frames_of(hs.Cube(data, WAVELENGTHS)), np.empty((0, 31)))

    filtered = ndimage.median_filter(np.nan_to_num(values), (1, 3, 3))
    valid, intensity = np.isfinite(values).all(axis=0), filtered.sum(axis=0)
    fitted = stats.gamma.fit(intensity[valid].astype(float), floc=0)
    assert glare_cut(intensity[valid], 0.001) == pytest.approx(
        stats.gamma.isf(0.001, *fitted), rel=1e-5
    )
    kept = valid & (intensity <= stats.gamma.isf(0.001, *fitted))
    assert (valid & ~kept).sum() >= 12
    with np.errstate(invalid="ignore"):
        expected = block_sums(filtered * kept) / block_sums(kept)
    np.testing.assert_allclose(MedianBlocks().blocks(measured), expected, atol=1e-6)
    np.testing.assert_array_equal(measured.reasons == 0, kept)


def test_screening_is_a_projection_of_log_spectra(unseen, model):
    spectra = block_spectra(frames_of(*unseen[:3]))
    tissue = model.card.tissue
    expected = (np.log(spectra.T) - tissue.center) @ np.transpose(tissue.basis) / tissue.spreads
    np.testing.assert_allclose(tissue.screen(spectra).coordinates, expected.T, atol=2e-3)


def test_the_screening_distance_is_mahalanobis_and_decides_what_is_familiar(unseen, model):
    tissue, spectra = model.card.tissue, block_spectra(frames_of(*unseen[:3])).reshape(31, -1)
    spectra = spectra[:, np.isfinite(spectra).all(axis=0)]
    spectra[:, ::3] *= (
        1 + np.linspace(0, 0.3, len(spectra.T[::3])) * np.sin(WAVELENGTHS / 15)[:, None]
    )
    (flat, *shapes), slack = np.array(tissue.basis), 31 * TOLERANCE**2
    rest = np.eye(31) - np.transpose(tissue.basis) @ tissue.basis
    covariance = np.outer(flat, flat) * 1e9 + rest * (31 * tissue.noise**2 + slack)
    for axis, spread in zip(shapes, tissue.spreads[1:], strict=True):
        covariance += np.outer(axis, axis) * (spread**2 + slack)
    logs = np.log(np.maximum(spectra.T, 0.002, dtype=float)) - tissue.center
    expected = cdist(logs, np.zeros((1, 31)), "mahalanobis", VI=np.linalg.inv(covariance))[:, 0]
    np.testing.assert_allclose(tissue.distances(spectra), expected, rtol=0.01)
    low, high = tissue.brightness_range
    is_bright = (low <= logs.mean(axis=1)) & (logs.mean(axis=1) <= high)
    is_near = expected <= tissue.distance_limit
    assert min(np.sum(is_bright & is_near), np.sum(is_bright & ~is_near)) > 30
    assert np.mean(tissue.screen(spectra).familiar == (is_bright & is_near)) > 0.995


def test_refinement_is_bilinear_on_a_flat_guide_and_follows_an_edge(random):
    scores, familiar = random.random((4, 6), np.float32), np.ones((4, 6), bool)
    sums, rest = np.full((20, 2, 28), 1000, np.int32), (np.ones(2), np.zeros((20, 28), np.uint8))
    bilinear = ndimage.map_coordinates(
        scores, (np.indices((20, 28)) - 2) / 5, order=1, mode="nearest"
    )
    np.testing.assert_allclose(refine(scores[None], familiar, sums, *rest)[0], bilinear, atol=0.005)
    sums[:, 1, 11:] = 0
    scores[:, :2], scores[:, 2:] = 1, 0
    assert (refine(scores[None], familiar, sums, *rest)[0][0] > 0.5).tolist() == [True] * 11 + [
        False
    ] * 17


@given(arrays(np.int32, SHAPES, elements=st.integers(0, 2), fill=st.nothing()))
def test_regions(labels):
    runs = find_regions(labels)
    ours = np.repeat(runs.region, np.diff(runs.starts)).reshape(labels.shape)
    np.testing.assert_array_equal(ours + 1, label(labels, background=-1, connectivity=1))
    np.testing.assert_array_equal(runs.size, np.bincount(ours.ravel()))


@given(
    arrays(
        np.float32, SHAPES, elements=st.sampled_from([0.25, 0.75, 0.875, np.nan]), fill=st.nothing()
    )
)
def test_hole_filling_and_small_regions(score):
    assessed = np.isfinite(score)
    filled = ndimage.binary_fill_holes(score > 0.5) & assessed
    regions, _ = ndimage.label(filled)
    is_small = filled & (np.bincount(regions.ravel())[regions] < 0.05 * score.size)
    before, reasons = score.copy(), np.zeros(score.shape, np.uint8)
    mask = Decision(fill_holes=True, smallest_region=0.05).mask(score, reasons)
    np.testing.assert_array_equal(mask, np.where(assessed & ~is_small, filled, 2))
    np.testing.assert_array_equal(reasons == hs.Reason.UNCERTAIN, is_small)
    np.testing.assert_array_equal(score >= 0.5, filled)
    np.testing.assert_array_equal(score[before > 0.5], before[before > 0.5])


@given(
    shape=array_shapes(min_dims=2, max_dims=2, max_side=150), count=st.sampled_from([1, 7, 1000])
)
def test_superpixels_are_connected_on_any_image(shape, count):
    values = np.random.default_rng(0).random(shape, np.float32)
    labels = slic(values, values < 0.9, count).image()
    assert (
        label(labels, background=-1, connectivity=1).max()
        == len(np.unique(labels))
        == labels.max() + 1
    )


def test_superpixels_follow_edges_as_well_as_scikit_image_does_despite_glare(unseen, model):
    measured, screening = model.card.tissue.apply(model.measure(Specimen(*unseen[:3])))
    image, valid = model.card.features.images(measured, screening)[0], measured.reasons == 0
    image[50, 70] = 1e6
    theirs = [
        quality(
            segmentation.slic(guide_image(image, valid), 100, c, channel_axis=None, start_label=0),
            unseen[3].truth,
        )
        for c in (0.02, 0.05, 0.1, 0.3)
    ]
    ours = quality(slic(image, valid, 100).image(), unseen[3].truth)
    assert (np.array(ours[:2]) > np.max(theirs, axis=0)[:2] - 0.01).all()


def test_merging_near_examples_leaves_the_svm_as_it_was(random):
    y = (random.random(6000) < 0.2).astype(np.uint8)
    x = random.normal(size=(6000, 2)) + y[:, None] * [1.5, 0.5]
    plain = make_pipeline(StandardScaler(), SVC(class_weight="balanced")).fit(x, y)
    assert np.mean((rbf_svm(x, y).predict(x) >= 0.5) == plain.predict(x)) > 0.997
