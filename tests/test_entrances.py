"""The same bad samples through every way in. Each must void exactly those that were planted."""

import numpy as np
import pytest
from PIL import Image

import hypersweep as hs
from inference.measuring.blocks import block_counts
from inference.training import surveys
from simulators.conditions import Conditions
from tests.support.helpers import STUDIO, TOKEN, WAVELENGTHS, serving
from tests.support.processes import cli

CLIPS_AT = 3900
BAD = (hs.Reason.SATURATED, hs.Reason.UNLIT, hs.Reason.MISSING)


def spoil(cubes):
    """Cubes that state no saturation level, from a sensor that clips below full scale; and the
    reason that each sample is bad for.
    """
    raw, white, dark = (np.array(cube.data, np.float32) for cube in cubes)
    random, planted = np.random.default_rng(1), np.zeros(raw.shape, np.uint8)

    def scattered(count):
        return tuple(random.integers(size, size=count) for size in raw.shape)

    _, rows, cols = scattered(255)
    raw[:, rows, cols] = CLIPS_AT
    raw[scattered(20)] = white[scattered(20)] = CLIPS_AT
    np.minimum(raw, CLIPS_AT, out=raw)
    raw[missing := scattered(20)] = np.nan
    unlit = scattered(20)
    white[unlit] = dark[unlit] + 1
    planted[missing], planted[unlit] = hs.Reason.MISSING, hs.Reason.UNLIT
    planted[(raw == CLIPS_AT) | (white == CLIPS_AT)] = hs.Reason.SATURATED
    return [hs.Cube(values, WAVELENGTHS) for values in (raw, white, dark)], planted


@pytest.fixture(scope="module")
def spoiled(unseen):
    return spoil(unseen[:3])


def pushed(stream, raw, direction=-1):
    for nm, frame in list(zip(raw.wavelengths, raw.data, strict=True))[::direction]:
        stream.push(nm, frame)
    return stream.finish()


def bad_reasons(result):
    return np.where(np.isin(result.reasons, BAD), result.reasons, 0)


def test_every_entrance_voids_the_same_samples(spoiled, model, unseen, tmp_path, monkeypatch):
    cubes, planted = spoiled
    pixels = planted.max(axis=0)
    assert all((pixels == reason).sum() > 15 for reason in BAD)
    paths = [tmp_path / f"{role}.hdr" for role in ("raw", "white", "dark")]
    for cube, path in zip(cubes, paths, strict=True):
        hs.write_cube(cube, path)
    model.save(tmp_path / "model.onnx")
    files = [paths[0], "--white", paths[1], "--dark", paths[2]]

    result = model.classify(*cubes)
    np.testing.assert_array_equal(bad_reasons(result), pixels)
    assert (result.mask[pixels > 0] == 2).all()

    cli("calibrate", *files, "-o", tmp_path / "reflectance.npz")
    cli("classify", *files, "--model", tmp_path / "model.onnx", "-o", tmp_path / "mask.png")
    with serving(tmp_path / "data", model=model) as url, hs.Client(url, TOKEN) as client:
        stored = client.import_capture(*paths).id
        with client.stream(*paths[1:]) as remote, Image.open(tmp_path / "mask.png") as written:
            masks = {
                "stream": pushed(model.stream(*cubes[1:]), cubes[0]).mask,
                "command line": np.asarray(written),
                "REST": client.classify(*paths).mask,
                "REST stream": pushed(remote, cubes[0]).mask,
            }
        calibrated = {
            "calibrate": hs.calibrate(*cubes),
            "lazy": hs.calibrate(*cubes, lazy=True),
            "command line": hs.read_cube(tmp_path / "reflectance.npz"),
            "import": client.download_cube(stored, tmp_path / "imported.npz"),
        }
        for reason in BAD:
            band, row, col = np.argwhere(planted == reason)[-1].tolist()
            assert client.spectrum(stored, [(col, row)]).mean[band] is None, reason
    for name, mask in masks.items():
        np.testing.assert_array_equal(mask, result.mask, name)
    for name, cube in calibrated.items():
        np.testing.assert_array_equal(np.isnan(cube.data), planted > 0, name)

    monkeypatch.setattr(surveys, "SURVEYED_BLOCKS", pixels.size)
    case = hs.Case("p", cubes[0], np.zeros(pixels.shape), *cubes[1:])
    surveyed = surveys.survey(case, WAVELENGTHS, "reflectance")
    is_spoiled = (pixels > 0) | (result.reasons == hs.Reason.GLARE)
    assert len(surveyed.labels) == np.sum(block_counts(is_spoiled) == 0)


@pytest.mark.parametrize(
    ("method", "options"),
    [("live", {}), ("lda", {}), ("pixel-svm", {}), ("logistic", {"bands": 8})],
)
def test_a_stream_learns_the_clipping_late_and_still_agrees(spoiled, trained, method, options):
    (cubes, planted), model = spoiled, trained(method, **options)
    whole, streamed = model.classify(*cubes), pushed(model.stream(*cubes[1:]), cubes[0])
    used = np.isin(WAVELENGTHS, model.wavelengths)
    np.testing.assert_array_equal(bad_reasons(whole), planted[used].max(axis=0))
    np.testing.assert_array_equal(streamed.reasons, whole.reasons)
    np.testing.assert_array_equal(streamed.score, whole.score)


def test_bad_samples_of_a_moving_specimen_keep_their_reasons_at_every_entrance(model, tmp_path):
    breathing = Conditions(breathing_px=4)
    cubes, planted = spoil(STUDIO.capture(100, conditions=breathing)[:3])
    whole, streamed = model.classify(*cubes), pushed(model.stream(*cubes[1:]), cubes[0], 1)
    np.testing.assert_array_equal(streamed.reasons, whole.reasons)
    np.testing.assert_array_equal(streamed.score, whole.score)

    # Each voids the tissue that lay over it in its own band.
    bands, rows, cols = np.nonzero(planted[:, :-6, :-4])
    shifts = np.array([breathing.displacement(whole.mask.shape, n) for n in range(len(planted))])
    at_rest = (np.array([rows, cols]) - shifts[bands, :, rows, cols].T).round().astype(int)
    is_inside = (at_rest >= 0).all(axis=0)
    found, reasons = whole.reasons[*at_rest][is_inside], planted[bands, rows, cols][is_inside]
    assert (found >= reasons).all()
    assert all((found[reasons == reason] == reason).any() for reason in BAD)
    calibrated = hs.calibrate(*cubes).data
    assert np.isnan(calibrated[bands, *at_rest][is_inside]).all()
    is_void = np.isin(whole.reasons, (*BAD, hs.Reason.MOTION))
    np.testing.assert_array_equal(np.isnan(calibrated).any(axis=0), is_void)

    paths = [tmp_path / f"{role}.hdr" for role in ("raw", "white", "dark")]
    for cube, path in zip(cubes, paths, strict=True):
        hs.write_cube(cube, path)
    with serving(tmp_path / "data", model=model) as url, hs.Client(url, TOKEN) as client:
        with client.stream(*paths[1:]) as remote:
            results = [client.classify(*paths), pushed(remote, cubes[0], 1)]
        for result in results:
            np.testing.assert_array_equal(result.mask, whole.mask)
            assert tuple(result.motion) == whole.motion != ()
