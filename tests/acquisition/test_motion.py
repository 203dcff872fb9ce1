"""The tracker and its kernels, real cubes under known warps, and a sweep's verdict on motion."""

import numpy as np
import pytest
from scipy import ndimage

import hypersweep as hs
from acquisition.motion import cells, detail
from acquisition.motion.field import Field
from acquisition.motion.tracker import Tracker
from acquisition.motion.warping import warped
from simulators.conditions import Conditions
from simulators.devices.faults import Fault
from simulators.optics import reflectance
from simulators.rig import SimulatedRig
from tests.support.helpers import FAST

SHAPE = (90, 130)


def texture(random, shape=SHAPE, blur=1.5):
    values = ndimage.gaussian_filter(random.standard_normal(shape), blur)
    return (0.4 + 0.05 * values / values.std()).astype(np.float32)


def moved(image, down, right):
    rows, cols = np.indices(image.shape)
    return ndimage.map_coordinates(image, [rows - down, cols - right], mode="nearest")


def follow(frames):
    tracker = Tracker(frames[0].shape, 500.0 + np.arange(len(frames)))
    for band, frame in enumerate(frames):
        tracker.follow(band, frame)
    return tracker.motion


def shifts(track):
    return np.array([pose.shifts(track.shape)[:2] for pose in track.poses])


@pytest.mark.parametrize("bend", [0.02, 0.4])
def test_warping_is_scipys_cubic_resampling(random, bend):
    image, rest = texture(random, blur=3), Field.at_rest(SHAPE)
    field = rest.moved(
        random.normal(0, bend, rest.nodes.shape) + np.reshape([2.4, -0.7], (2, 1, 1))
    )
    source = np.indices(SHAPE) + field.over(SHAPE)
    ours = warped(image, field.warp(SHAPE[1]))
    last = np.reshape(SHAPE, (2, 1, 1)) - 1
    is_outside = ((source < -0.5) | (source > last + 0.5)).any(axis=0)
    assert np.mean(np.isnan(ours) != is_outside) < 0.002 < is_outside.mean()
    expected = ndimage.map_coordinates(image, source, mode="nearest")
    np.testing.assert_allclose(ours[5:-5, 5:-5], expected[5:-5, 5:-5], atol=0.002)


def test_the_highest_sample_covers_the_pixels_that_a_nan_spoils(random):
    rest, marked = Field.at_rest(SHAPE), random.random(SHAPE) < 0.005
    warp = rest.moved(random.normal(1, 0.5, rest.nodes.shape)).warp(SHAPE[1])
    spoiled = np.isnan(warped(np.where(marked, np.nan, 0), warp))
    np.testing.assert_array_equal(warped(marked, warp, is_highest=True) != 0, spoiled)


def test_detail_and_its_sums_are_the_plain_expressions(random):
    image, other = texture(random, (41, 300)), texture(random, (41, 300))
    means = image[:40].reshape(20, 2, 150, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(detail.halved(image), means, rtol=1e-6)
    smooth = ndimage.correlate(image, np.outer([1, 2, 1], [1, 2, 1]) / 16)
    around = sum(np.roll(smooth, by, axis) for by in (-2, 2) for axis in (0, 1)) / 4
    passed = detail.band_passed(image)
    np.testing.assert_allclose(passed[3:-3, 3:-3], (smooth - around)[3:-3, 3:-3], atol=1e-6)

    down, right = (ndimage.correlate1d(passed, np.r_[1, -8, 0, 8, -1] / 12, a) for a in (0, 1))
    pairs = [(passed, passed), (passed, other), (other, other), (down, down), (down, right)]
    pairs += [(right, right), (down, passed), (right, passed), (down, other), (right, other)]
    products = np.array([*(a * b for a, b in pairs), np.ones(image.shape)])
    products[:, np.isnan(down + right)] = 0
    expected = products[:, :40].reshape(-1, 4, 10, 30, 10).sum(axis=(2, 4)).transpose(1, 2, 0)
    np.testing.assert_allclose(cells.cell_sums(passed, other, 10)[:4], expected, 1e-4, 1e-6)


def test_unlike_bands_noise_glare_and_a_jump_are_survived(random):
    one, other = texture(random), texture(random)
    truth = [(0, 0), (1.5, -0.5), (2.2, 0.4), (2.2, 0.4), (-14, 19.5), (0.3, 1), (-1, 0)]
    looks = [one, one, 0.8 - one, random.normal(0.4, 0.1, SHAPE), one, one + 0.6 * other, one]
    frames = [moved(look, *shift) for look, shift in zip(looks, truth, strict=True)]
    for frame in frames:  # Glare stays where the lamp puts it.
        frame[20:26, 30:36], frame[22:24, 32:34], frame[60:64, 90:99] = 1.4, np.nan, 1.2
    track = follow(frames)
    np.testing.assert_allclose(shifts(track), truth, atol=0.2)
    assert [pose.is_measured for pose in track.poses[1:]] == [1, 1, 0, 1, 1, 1]
    assert "too little detail to follow at 503 nm" in track.finding("motion").message


def test_tissue_is_followed_beside_a_fixed_plate_with_a_pattern(random):
    tissue, plate = texture(random, (200, 280)), 2 * texture(random, (200, 280))
    drops = [0, 0.9, 2, 3.5, 4, 2.5, 0.5]
    frames = [np.c_[plate[:, :150], moved(tissue, down, 0)[:, 150:]] for down in drops]
    track = follow(frames)
    for pose, down in zip(track.poses[1:], drops[1:], strict=True):
        off = np.abs(pose.field.over(track.shape)[0] - down * (np.arange(280) >= 150))
        assert max(off[10:-10, :100].max(), off[10:-10, 200:].max()) < 0.3
        assert (off[10:-10] > 1.5)[~track.lost_pixels()[10:-10]].mean() < 0.01


@pytest.mark.parametrize("at", [1, 3, 5])
def test_a_specimen_that_was_swapped_is_lost(random, at):
    one, other = texture(random, blur=3), texture(random, blur=3)
    frames = [one] * at + [other] * (6 - at)
    assert follow(frames).lost_bands.tolist() == list(range(500 + at, 506))


@pytest.fixture(scope="module", params=["indian_pines", "maize", "sediment"])
def real(request, real_data):
    """Every band, those to warp, and the RMS error that is allowed. That includes the camera's
    own color fringes: the maize kernel's center moves 0.3 pixels over these bands.
    """
    if request.param == "indian_pines":
        folder = real_data / "indian_pines"
        cube = hs.read_cube(folder / "Indian_pines_corrected.npy", folder / "wavelengths_nm.txt")
        return np.asarray(cube.data, np.float32), slice(4, 56), 0.25
    if request.param == "sediment":
        cube = hs.read_cube(real_data / "sediment_raw_white_dark" / "CORE_XYZ.tif")
        return np.asarray(cube.data, np.float32), slice(None), 0.45
    names = "4-22-22_right_same_B73_top_00", "white_reference_crop", "dark_reference_crop"
    cubes = [hs.read_cube(real_data / "maize_raw_white_dark" / f"{name}.hdr") for name in names]
    return np.asarray(hs.calibrate(*cubes, align=False).data), slice(260, 300), 0.75


def test_real_cubes_are_left_alone_and_their_warps_are_recovered(real):
    frames, lit, most_px = real
    assert follow(frames).is_still
    frames, breathing = frames[lit], Conditions(breathing_px=3)
    truth = [np.array(breathing.displacement(frames[0].shape, n)) for n in range(len(frames))]
    track = follow([moved(frame, *shift) for frame, shift in zip(frames, truth, strict=True)])
    found = [p.field.over(track.shape) if p.field else 0 * truth[0] for p in track.poses]
    off = np.hypot(*(np.array(found) - truth).swapaxes(0, 1))[:, 5:-5, 5:-5]
    assert np.sqrt(np.mean(off**2)) < most_px


def test_a_sweep_passes_what_can_be_corrected_and_says_how_far_it_moved(model, tmp_path):
    with SimulatedRig(**FAST, conditions=Conditions(breathing_px=4)) as simulated:
        (tmp_path / "rig.toml").write_text(simulated.rig_file(max_motion_px=6, reference_frames=1))
        with hs.open_rig(tmp_path / "rig.toml") as rig:
            for role in ("white", "dark"):
                rig.capture(role, range_nm=(450, 900), step_nm=15)
            breathing = rig.capture(model=model)
            simulated.faults.inject(Fault("camera", "motion", 9))
            slid = rig.capture()
    found = [next(f for f in c.record.verdict if f.check == "motion") for c in (breathing, slid)]
    assert [each.level for each in found] == ["good", "warning"]
    true_px = np.hypot(*Conditions(breathing_px=4).displacement(FAST["shape"], 5)).max()
    assert float(found[0].message.split()[3]) == pytest.approx(true_px, abs=0.3)
    # The model visits the bands out of order, and the stored capture knows that.
    again = model.classify(breathing.cube)
    np.testing.assert_array_equal(again.score, breathing.result.score)
    assert again.motion == breathing.result.motion != ()
    at_rest = [reflectance(simulated.bench.scene, nm) for nm in slid.cube.wavelengths]
    for captured in (breathing, slid):
        assert np.nanmean(np.abs(hs.calibrate(captured.cube).data - at_rest)) < 0.007
