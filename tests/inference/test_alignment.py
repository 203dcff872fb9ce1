"""A moving specimen is brought into one pose, by every way in. A still one is left alone."""

import numpy as np
import pytest

import hypersweep as hs
from acquisition.arrays import lazy
from acquisition.cube import Region
from inference.specimen import Specimen
from simulators import captures
from simulators.conditions import Conditions
from simulators.optics import reflectance
from simulators.patients import patient
from simulators.scene import scene
from tests.inference.test_layouts import ORDERS, laid_out
from tests.support.helpers import STUDIO, WAVELENGTHS
from tests.support.processes import cli
from tests.support.studio import Studio

BREATHING = Conditions(breathing_px=4, fringing_px=1)
# Large enough to be followed on its 5 x 5 blocks.
LARGE = Studio((331, 402), WAVELENGTHS)


@pytest.fixture(scope="module")
def moving():
    return STUDIO.capture(100, conditions=BREATHING)


def error(cube, view):
    """The RMS difference from the scene at rest, over 3 x 3 means, which tame the noise."""
    off = np.asarray(cube.data) - [reflectance(view, nm) for nm in cube.wavelengths]
    bands, rows, cols = off.shape
    off = off[:, : rows // 3 * 3, : cols // 3 * 3].reshape(bands, rows // 3, 3, cols // 3, 3)
    return np.sqrt(np.nanmean(off.mean(axis=(2, 4)) ** 2))


def pushed(stream, raw):
    for nm in raw.taken_wavelengths:
        stream.push(nm, raw.data[np.searchsorted(raw.wavelengths, nm)])
    return stream.finish()


def assert_same(one, other):
    np.testing.assert_array_equal(one.reasons, other.reasons)
    np.testing.assert_array_equal(one.score, other.score)
    assert (one.motion, one.verdict) == (other.motion, other.verdict)


@pytest.mark.parametrize("studio", [STUDIO, LARGE], ids=["small", "large"])
@pytest.mark.parametrize(
    ("conditions", "share_left"),
    [(BREATHING, 0.25), (Conditions(breathing_px=1), 0.6), (Conditions(creep_px=8), 0.4)],
    ids=["breathing", "shallow breathing", "creep"],
)
def test_bands_come_into_the_pose_of_the_first(studio, conditions, share_left):
    *cubes, view = studio.capture(101, conditions=conditions)
    before = cubes[0].data.copy()
    aligned = hs.calibrate(*cubes)
    assert error(aligned, view) < share_left * error(hs.calibrate(*cubes, align=False), view)
    assert np.isnan(aligned.data).any(axis=0).mean() < 0.12
    assert [(f.check, f.level) for f in aligned.info.verdict] == [("alignment", "good")]
    np.testing.assert_array_equal(cubes[0].data, before)


@pytest.mark.parametrize("studio", [STUDIO, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("specimen", ["interface", "xenograft"])
def test_a_still_cube_is_left_alone_to_the_bit(studio, specimen, model, random):
    *cubes, _ = studio.capture(102, specimen, foreign=["ink", "gauze"])
    cubes[0].taken_wavelengths = random.permutation(WAVELENGTHS)
    np.testing.assert_array_equal(hs.calibrate(*cubes).data, hs.calibrate(*cubes, align=False).data)
    assert_same(model.classify(*cubes), model.classify(*cubes, align=False))


def test_the_mask_holds_and_the_motion_is_reported(model, moving, unseen):
    still, result = model.classify(*unseen[:3]), model.classify(*moving[:3])
    tissue = moving[3].truth < 2
    aligned, unaligned = (
        np.mean(~(np.abs(each.score - still.score) < 0.25)[tissue & ~np.isnan(still.score)])
        for each in (result, model.classify(*moving[:3], align=False))
    )
    assert aligned < 0.6 * unaligned
    assert (result.reasons[-2:] == hs.Reason.MOTION).all()
    assert not (result.reasons[5:-8, 5:-8] == hs.Reason.MOTION).any()
    reported = {band["nm"]: band for band in result.summary()["motion"]}
    for frame in (3, 5, 15, 24):
        down, right = BREATHING.displacement(tissue.shape, frame)
        found = reported[WAVELENGTHS[frame]]
        assert (found["down_px"], found["right_px"]) == pytest.approx(
            (down.mean(), right.mean()), abs=0.2
        )


@pytest.mark.parametrize("studio", [STUDIO, LARGE], ids=["small", "large"])
@pytest.mark.parametrize(("method", "options"), [("lda", {}), ("logistic", {"bands": 8})])
def test_streams_and_pictures_share_the_pose_of_the_first_frame_taken(
    studio, trained, method, options
):
    model = trained(method, **options)
    first = next(nm for nm in WAVELENGTHS[12:] if nm not in model.wavelengths or not options)
    order = np.r_[first, [nm for nm in WAVELENGTHS[::-1] if nm != first]]
    view = scene(patient(103), "interface", studio.instrument.shape)
    raw = captures.raw(view, studio.instrument, order, Conditions(breathing_px=3, creep_px=15))
    cubes = raw, studio.white, studio.dark
    result = model.classify(*cubes)
    assert_same(pushed(model.stream(*cubes[1:]), raw), result)
    last = result.motion[0]
    down, right = Conditions(3, 15).displacement(view.shape, list(order).index(last.nm))
    assert (last.down_px, last.right_px) == pytest.approx((down.mean(), right.mean()), abs=0.5)
    bands = np.array([1, 6, 11])
    unaligned = error(Specimen(*cubes, align=False).reflectance(bands), view)
    assert error(Specimen(*cubes).reflectance(bands), view) < 0.25 * unaligned


@pytest.mark.parametrize(("order", "dtype"), list(zip(ORDERS, ["u2", "f4"] * 2, strict=True)))
def test_layouts_and_tiles_change_nothing(moving, model, monkeypatch, order, dtype):
    expected, values = model.classify(*moving[:3]), hs.calibrate(*moving[:3]).data
    monkeypatch.setattr(lazy, "TILE_VALUES", 70_000)
    cubes = [laid_out(cube, order, dtype, is_lazy=True) for cube in moving[:3]]
    assert_same(model.classify(*cubes), expected)
    deferred = hs.calibrate(*cubes, lazy=True).data
    np.testing.assert_array_equal(deferred, values)
    np.testing.assert_array_equal(deferred[3:20:4, 5::7], values[3:20:4, 5::7])


def test_the_fused_pass_sums_what_calibrate_gives(moving, model):
    measured, values = model.measure(Specimen(*moving[:3])), hs.calibrate(*moving[:3]).data
    is_valid = measured.reasons == 0
    total = measured.sums[:, 0] / measured.scales[0]
    np.testing.assert_allclose(total[is_valid], values.sum(axis=0)[is_valid], atol=1e-4)
    assert not is_valid[np.isnan(values).any(axis=0)].any()
    means = values[:, :100, :135].reshape(-1, 20, 5, 27, 5).mean(axis=(2, 4))
    blocks = measured.spectra[:, :20, :27]
    assert np.isfinite(blocks).mean() > 0.9
    np.testing.assert_allclose(blocks[np.isfinite(blocks)], means[np.isfinite(blocks)], atol=1e-5)


def test_a_band_that_shows_another_scene_is_not_assessed(model, unseen):
    raw, white, dark, _ = unseen
    data = raw.data.copy()
    data[20] = STUDIO.capture(7, "multifocal")[0].data[20, ::-1]
    result = model.classify(hs.Cube(data, WAVELENGTHS, raw.info), white, dark)
    assert (result.reasons == hs.Reason.MOTION).all()
    assert result.verdict[0].level == "retake"
    assert "750 nm" in result.verdict[0].message


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (21, 22), (90, 120), (400, 400)])
def test_a_field_with_no_detail_is_left_alone(shape):
    studio = Studio(shape, WAVELENGTHS[::3])
    raw = hs.Cube(captures.white(studio.instrument, studio.wavelengths).data, studio.wavelengths)
    raw.data[:] = 100 + (raw.data - 100) // 2
    aligned = hs.calibrate(raw, studio.white, studio.dark)
    assert aligned.info.verdict == ()


def test_a_line_scan_takes_its_bands_at_once_and_is_not_aligned(moving):
    scanned = hs.calibrate(*moving[:3], line_scan=True)
    plain = hs.calibrate(*moving[:3], line_scan=True, align=False)
    np.testing.assert_array_equal(scanned.data, plain.data)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_fixed_patch_does_not_hold_the_tissue_back(is_named, model):
    patch = Region(40, 50, 24, 24)
    *cubes, view = Studio((208, 278), WAVELENGTHS, patch).capture(104, "xenograft", BREATHING)
    witness = patch if is_named else None
    aligned = hs.calibrate(*cubes, witness=witness)
    aligned.data[:, 26:74, 38:84] = np.nan
    assert error(aligned, view) < 0.004
    assert np.isnan(aligned.data).any(axis=0).mean() < 0.13
    # Tissue that passes under the patch is seen in some bands only.
    assert (model.classify(*cubes, witness=witness).mask[32:34, 48:76] == 2).all()


def test_the_command_line_aligns_unless_told_not_to(moving, tmp_path):
    raw, white, dark = (tmp_path / f"{role}.npz" for role in ("raw", "white", "dark"))
    for cube, path in zip(moving[:3], (raw, white, dark), strict=True):
        hs.write_cube(cube, path)
    for align, flags in ((True, []), (False, ["--no-align"])):
        out = tmp_path / f"{align}.hdr"
        cli("calibrate", raw, "--white", white, "--dark", dark, "-o", out, *flags)
        expected = hs.calibrate(*moving[:3], align=align)
        np.testing.assert_array_equal(hs.read_cube(out).data, expected.data)
