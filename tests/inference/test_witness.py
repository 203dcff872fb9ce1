"""A witness follows the lamp by every way in, or says why it cannot."""

import json
import re

import numpy as np
import pytest

import hypersweep as hs
from acquisition.cube import Region
from acquisition.errors import BadReferenceError
from inference.cohorts.cohort import open_cohort
from inference.measuring.one_pass import block_spectra
from inference.specimen import Specimen
from simulators import captures
from simulators.conditions import WITNESS_RIM_PX
from tests.support.helpers import STUDIO, TOKEN, WAVELENGTHS, serving
from tests.support.lamps import LAMPS, worst_band_error
from tests.support.processes import cli
from tests.support.studio import Studio

PATCH = Region(12, 14, 24, 24)
AS_TEXT = "12,14,24,24"
# It lies partly on the specimen.
WHOLE_PATCH = (
    slice(12 - WITNESS_RIM_PX, 36 + WITNESS_RIM_PX),
    slice(14 - WITNESS_RIM_PX, 38 + WITNESS_RIM_PX),
)
COOLER = LAMPS["300 K cooler, and the rest"]


@pytest.fixture
def studio():
    return Studio(STUDIO.instrument.shape, WAVELENGTHS, PATCH)


@pytest.fixture
def cooler(studio):
    return studio.capture(100, conditions=COOLER)[:3]


def streamed(stream, raw):
    for nm, frame in list(zip(raw.wavelengths, raw.data, strict=True))[::-1]:
        stream.push(nm, frame)
    return stream.finish()


def said(cube):
    (found,) = (found for found in cube.info.verdict if found.check == "witness")
    return f"{found.level}: {found.message}"


@pytest.mark.parametrize("lamp", LAMPS)
def test_300_kelvin_leaves_no_band_half_a_percent_off(studio, lamp):
    *cubes, scene = studio.capture(101, conditions=LAMPS[lamp])
    corrected = hs.calibrate(*cubes, witness=PATCH)
    assert worst_band_error(corrected, scene, corrected.info.witness) < 0.005
    assert worst_band_error(hs.calibrate(*cubes), scene, corrected.info.witness) > 0.4
    changes = [100 * (LAMPS[lamp].illumination(nm) - 1) for nm in WAVELENGTHS]
    told = [float(word[:-1]) for word in said(corrected).split() if word.endswith("%")]
    assert told[:2] == pytest.approx([min(changes), max(changes)], abs=1)


def test_a_steady_lamp_is_good_and_dust_is_passed_over(studio):
    raw, white, dark, scene = studio.capture(101)
    raw.data[:, 20:25, 20:25] = 150
    raw.data[:, 30, 30] = white.data[:, 31, 31] = 4095
    corrected = hs.calibrate(raw, white, dark, witness=PATCH)
    assert said(corrected).startswith("good")
    assert worst_band_error(corrected, scene, corrected.info.witness) < 0.005


def test_the_mask_is_that_of_a_steady_lamp_and_the_patch_is_not_tissue(studio, cooler, model):
    steady = model.classify(*studio.capture(100)[:3], witness=PATCH)
    result = model.classify(*cooler, witness=PATCH)
    assert (
        np.mean(result.mask != steady.mask)
        < 0.03
        < np.mean(model.classify(*cooler).mask != steady.mask)
    )
    assert (result.reasons[WHOLE_PATCH] == hs.Reason.WITNESS).all()
    assert (result.mask[WHOLE_PATCH] == 2).all()
    assert np.sum(result.reasons == hs.Reason.WITNESS) <= 40 * 40


@pytest.mark.parametrize("is_described", [True, False])
def test_a_stream_agrees_to_the_bit(studio, model, is_described):
    # So bright that, but for the witness, files that do not say what they are would seem swapped.
    cubes = studio.capture(100, conditions=LAMPS["300 K hotter"])[:3]
    if not is_described:
        cubes = [hs.Cube(cube.data - 100.0, WAVELENGTHS) for cube in cubes]
        cubes[0].data[:] *= 2
    whole = model.classify(*cubes, witness=PATCH)
    pushed = streamed(model.stream(*cubes[1:], witness=PATCH), cubes[0])
    np.testing.assert_array_equal(pushed.score, whole.score)
    assert pushed.verdict == whole.verdict


def test_every_entrance_takes_it(cooler, model, tmp_path):
    paths = [tmp_path / f"{role}.hdr" for role in ("raw", "white", "dark")]
    for cube, path in zip(cooler, paths, strict=True):
        hs.write_cube(cube, path)
    model.save(tmp_path / "model.onnx")
    files = [paths[0], "--white", paths[1], "--dark", paths[2], "--witness", AS_TEXT]
    expected, reflectance = (
        model.classify(*cooler, witness=PATCH),
        hs.calibrate(*cooler, witness=PATCH),
    )

    assert "witness  warning" in cli("calibrate", *files, "-o", tmp_path / "reflectance.npz")
    written = hs.read_cube(tmp_path / "reflectance.npz")
    np.testing.assert_array_equal(written.data, reflectance.data)
    np.testing.assert_array_equal(model.classify(written).reasons[WHOLE_PATCH], hs.Reason.WITNESS)
    printed = cli("classify", *files, "--model", tmp_path / "model.onnx", "-o", tmp_path / "out")
    assert re.search("witness +warning", printed)
    summary = json.loads((tmp_path / "out/raw/summary.json").read_text())
    assert summary["verdict"] == expected.summary()["verdict"]
    assert summary["reading"]["witness"] == list(PATCH)
    with serving(tmp_path / "data", model=model) as url, hs.Client(url, TOKEN) as client:
        with client.stream(*paths[1:], witness=PATCH) as remote:
            results = [streamed(remote, cooler[0]), client.classify(*paths, witness=PATCH)]
        stored = client.import_capture(*paths, witness=PATCH)
        imported = client.download_cube(stored.id, tmp_path / "imported.npz")
    for result in results:
        np.testing.assert_array_equal(result.mask, expected.mask)
        assert tuple(result.verdict) == expected.verdict
    np.testing.assert_array_equal(imported.data, reflectance.data)
    assert tuple(stored.verdict) == imported.info.verdict == reflectance.info.verdict


def test_adapting_and_training_follow_the_lamp_and_leave_the_patch_out(studio, model):
    gains = [
        model.for_patient(*studio.capture(100, "normal", lamp)[:3], witness=PATCH).card.patient_gain
        for lamp in (COOLER, LAMPS["300 K hotter"])
    ]
    np.testing.assert_allclose(*gains, rtol=0.02)
    raw, white, dark, scene = studio.capture(100, conditions=COOLER)
    case = hs.Case("p", raw, scene.truth == 1, white, dark)
    (case,) = open_cohort([case], witness=AS_TEXT).cases
    spectra = block_spectra(case.open().frames(WAVELENGTHS))
    assert np.isnan(spectra[:, 1:9, 1:9]).all()
    steady = block_spectra(Specimen(*studio.capture(100)[:3]).frames(WAVELENGTHS))
    assert np.nanmedian(spectra / steady) == pytest.approx(1, abs=0.005)


def covered(share, by):
    def cover(raw, white, tissue):
        part = (slice(None), slice(12, 12 + round(24 * share)), PATCH.window[1])
        raw[part] = (
            tissue[:, 40 : 40 + round(24 * share), 55:79].clip(0, 4000)
            if by is None
            else 100 + (raw[part] - 100) * by
        )

    return cover


def moved(raw, white, tissue):
    raw[:] = np.roll(raw, 12, axis=2)


def saturated(raw, white, tissue):
    raw[3, 12:18] = 4095


def noisy(sigma):
    def add_noise(raw, white, tissue):
        raw[:] *= np.random.default_rng(0).normal(1, sigma, raw.shape)

    return add_noise


def missing(raw, white, tissue):
    raw[3] = np.nan


def absent_from_the_white(raw, white, tissue):
    white[:] = STUDIO.white.data


def spoiled(studio, spoil):
    raw, white, dark, scene = studio.capture(100)
    cubes = [hs.Cube(c.data.astype(np.float32), WAVELENGTHS, c.info) for c in (raw, white, dark)]
    spoil(cubes[0].data, cubes[1].data, captures.raw(scene, studio.instrument, WAVELENGTHS).data)
    return cubes


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (saturated, "is saturated at 495 nm"),
        (missing, "is unlit at 495 nm"),
        (covered(1, 0), "is unlit"),
        (covered(1, 0.1), "changed more than a lamp does"),
        (covered(1, None), "does not look as it did"),
        (covered(0.3, None), "does not look as it did"),
        (covered(0.5, 0.92), "does not look as it did"),
        (moved, "does not look as it did"),
        (noisy(0.35), "is too noisy"),
    ],
)
def test_a_patch_that_gives_no_sure_gain_is_refused(studio, model, spoil, cause):
    cubes = spoiled(studio, spoil)
    for use in (
        lambda: hs.calibrate(*cubes, witness=PATCH, lazy=True),
        lambda: model.classify(*cubes, witness=PATCH),
        lambda: streamed(model.stream(*cubes[1:], witness=PATCH), cubes[0]),
    ):
        with pytest.raises(BadReferenceError, match=f"The witness .*({cause})"):
            use()


@pytest.mark.parametrize(
    ("spoil", "doubt"),
    [
        (noisy(0.1), "is noisy"),
        (covered(0.33, 0.975), "is uneven"),
        (covered(1, 1.5), "see that nothing lies on the witness"),
        (absent_from_the_white, "The white shows no gray patch"),
    ],
)
def test_a_doubtful_patch_is_never_silent(studio, spoil, doubt):
    message = said(hs.calibrate(*spoiled(studio, spoil), witness=PATCH))
    assert message.startswith("warning")
    assert doubt in message


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ((90, 14, 24, 24), "not inside the field of 103 rows"),
        ((-1, 14, 24, 24), "not four whole numbers"),
        ("12,14,24", "not four whole numbers"),
        ((12, 14, 2, 2), "too few"),
    ],
)
def test_a_mistaken_place_is_named(cooler, place, cause):
    with pytest.raises(hs.InputError, match=cause):
        hs.calibrate(*cooler, witness=place)


def test_it_reads_a_push_broom_cameras_strip(cooler):
    raw, white, dark = (hs.Cube(cube.data[:, 22:26], WAVELENGTHS) for cube in cooler)
    corrected = hs.calibrate(raw, white, dark, line_scan=True, witness=(0, 14, 4, 24))
    assert corrected.info.witness == (0, 6, 4, 40)
    np.testing.assert_allclose(corrected.data[..., 8:44].mean(axis=(1, 2)), 1, atol=0.01)


def test_it_needs_a_white(cooler, model):
    with pytest.raises(hs.InputError, match="no white to hold the witness against"):
        model.classify(hs.calibrate(*cooler), witness=PATCH)
