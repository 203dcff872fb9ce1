import numpy as np
import pytest

import hypersweep as hs
from acquisition.arrays import lazy
from tests.support.helpers import WAVELENGTHS, formula


def plain(cube, data=None, **info):
    """As another program would save it, with none of our details."""
    return hs.Cube(np.array(cube.data) if data is None else data, cube.wavelengths, **info)


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4", "f8"])
@pytest.mark.parametrize("axes", ["byx", "ybx", "yxb"])
def test_it_is_the_formula_for_any_type_and_layout(unseen, tmp_path, monkeypatch, dtype, axes):
    monkeypatch.setattr(lazy, "TILE_VALUES", 50_000)
    for name, cube in zip("rwd", unseen, strict=False):
        np.save(tmp_path / name, np.einsum(f"byx->{axes}", cube.data).astype(dtype, order="C"))
    calibrated = hs.calibrate(
        *(hs.read_cube(tmp_path / f"{name}.npy", WAVELENGTHS) for name in "rwd")
    )
    expected = np.where(unseen[0].data == 4095, np.nan, formula(*unseen[:3]))
    assert calibrated.data.dtype == np.float32
    np.testing.assert_allclose(calibrated.data, expected, atol=1e-6)


def test_below_dark_is_negative_and_dead_pixels_are_not_assessed(unseen, model):
    raw, white, dark = map(plain, unseen[:3])
    raw.data[3, 50, 60], dark.data[3, 50, 60] = 98, 100
    white.data[4, 50, 70] = dark.data[4, 50, 70] + 2
    raw.data[5, 50, 80] = 4095
    values = hs.calibrate(raw, white, dark).data
    assert -0.001 < values[3, 50, 60] < 0
    assert np.isnan([values[4, 50, 70], values[5, 50, 80]]).all()
    result = model.classify(raw, white, dark)
    assert result.reasons[50, [60, 70, 80, 81]].tolist() == [
        0,
        hs.Reason.UNLIT,
        hs.Reason.SATURATED,
        0,
    ]
    assert result.mask[50, 70] == result.mask[50, 80] == 2


def test_a_sensor_that_clips_below_full_scale(unseen):
    raw, white, dark = map(plain, unseen[:3])
    raw.data[:, 40:60, 40:70] = 3900
    np.minimum(raw.data, 3900, out=raw.data)
    assert np.isnan(hs.calibrate(raw, white, dark).data[:, 40:60, 40:70]).all()


def test_dim_tissue_does_not_make_a_bright_part_of_the_white_look_clipped(random):
    vignetting = np.linspace(0.5, 1, 60) ** 3 * np.ones((7, 40, 1))
    dark, white, raw = (
        hs.Cube(random.poisson(100 + level * vignetting).astype("u2"), WAVELENGTHS[:7])
        for level in (0, 1100, 400)
    )
    assert np.quantile(white.data, 0.75) < 1023 < white.data.max()
    assert not np.isnan(hs.calibrate(raw, white, dark).data).any()


def test_line_scan_references_and_a_single_dark_frame(unseen):
    raw, white, dark = map(plain, unseen[:3])
    lines = plain(white, white.data[:, 40:60])
    with pytest.raises(hs.InputError, match="`line_scan`"):
        hs.calibrate(raw, lines, dark)
    expected = formula(
        raw, *(plain(cube, cube.data.mean(axis=1, keepdims=True)) for cube in (lines, dark))
    )
    assert np.nanmax(np.abs(hs.calibrate(raw, lines, dark, line_scan=True).data - expected)) < 1e-5
    expected = formula(raw, white, plain(dark, dark.data[[0] * len(WAVELENGTHS)]))
    assert np.nanmax(np.abs(hs.calibrate(raw, white, dark.data[0]).data - expected)) < 1e-5


MISMATCHES = {
    "shape of the white reference is 103 x 100": lambda r, w, d: (
        r,
        plain(w, w.data[..., :100]),
        d,
    ),
    "wavelengths of the dark reference": lambda r, w, d: (r, w, hs.Cube(d.data, d.wavelengths + 1)),
    "exposure of the white reference is 10 ms": lambda r, w, d: (
        r,
        plain(w, exposure_ms=[10] * 31),
        d,
    ),
    "Gain of the white reference is 2": lambda r, w, d: (
        plain(r, settings={"Gain": "1"}),
        plain(w, settings={"Gain": "2"}),
        d,
    ),
    "is a dark cube": lambda r, w, d: (r, d, w),
    "white and dark references are swapped": lambda r, w, d: (r, plain(d), plain(w)),
    "is a white reference, not a specimen": lambda r, w, d: (w, r, d),
    "times as bright": lambda r, w, d: (plain(w), plain(w, w.data // 3), plain(d)),
    "saturated in the white reference at 450 nm": lambda r, w, d: (
        r,
        plain(w, np.where(np.arange(31)[:, None, None], w.data, 4095)),
        d,
    ),
    "no more light": lambda r, w, d: (r, plain(d), plain(d)),
    "calibrated already": lambda r, w, d: (hs.calibrate(r, w, d), w, d),
    "reflectance already": lambda r, w, d: (plain(hs.calibrate(r, w, d)), w, d),
    "both references": lambda r, w, d: (r, w, None),
}


@pytest.mark.parametrize("cause", MISMATCHES)
def test_mismatches_are_refused_by_name(unseen, model, cause):
    for work in (hs.calibrate, model.classify):
        with pytest.raises(hs.InputError, match=cause):
            work(*MISMATCHES[cause](*unseen[:3]))


def test_a_lamp_leaking_into_the_dark(unseen):
    lamp = np.linspace(0.2, 1, 31)[:, None, None]
    raw, white, dark = (plain(cube, 100 + (cube.data - 100.0) * lamp) for cube in unseen[:3])
    with pytest.raises(hs.InputError, match="Lamp light reached"):
        hs.calibrate(raw, white, plain(dark, dark.data + 0.15 * (white.data - 100)))
