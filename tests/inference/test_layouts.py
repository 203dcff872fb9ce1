"""However the values lie in memory or in a file, and however they are tiled, nothing changes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hypersweep as hs
from acquisition.arrays import lazy
from tests.support.helpers import WAVELENGTHS

ORDERS = [(0, 1, 2), (1, 0, 2), (1, 2, 0), (2, 1, 0)]


def laid_out(cube, order, dtype, is_lazy):
    values = np.ascontiguousarray(cube.data.transpose(order), dtype).transpose(np.argsort(order))
    data = lazy.LazyArray(values.shape, values.dtype, lambda b, r: values[b, r], order[0] != 0)
    return hs.Cube(data if is_lazy else values, cube.wavelengths, cube.info)


@given(
    orders=st.sampled_from(ORDERS).map(lambda order: [order] * 3)
    | st.lists(st.sampled_from(ORDERS), min_size=3, max_size=3),
    dtype=st.sampled_from(["u2", "f4"]),
    is_lazy=st.booleans(),
    tile=st.sampled_from([15_000, 70_000, 10**7]),
)
def test_results_are_the_same_to_the_bit(unseen, trained, orders, dtype, is_lazy, tile):
    plain = unseen[:3]
    reflectance, models = hs.calibrate(*plain), (trained("superpixel-svm"), trained("lda"))
    expected = [model.classify(*plain) for model in models]
    cubes = [laid_out(c, order, dtype, is_lazy) for c, order in zip(plain, orders, strict=True)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy, "TILE_VALUES", tile)
        for deferred in (False, True):
            calibrated = hs.calibrate(*cubes, lazy=deferred)
            np.testing.assert_array_equal(calibrated.data, reflectance.data)
        for model, wanted in zip(models, expected, strict=True):
            result = model.classify(*cubes)
            np.testing.assert_array_equal(result.score, wanted.score)
            np.testing.assert_array_equal(result.reasons, wanted.reasons)
        np.testing.assert_array_equal(
            models[0].classify(calibrated).score, models[0].classify(reflectance).score
        )


@pytest.mark.parametrize("suffix", ["hdr", "ome.tif", "ome.zarr", "npz"])
@pytest.mark.parametrize("order", ORDERS)
def test_writing_reads_the_source_once(unseen, monkeypatch, tmp_path, order, suffix):
    monkeypatch.setattr(lazy, "TILE_VALUES", 70_000)
    source, touched = laid_out(unseen[0], order, "u2", is_lazy=True).data, []

    def read(bands, rows):
        touched.append(source.read(slice(None) if source.by_rows else bands, rows).size)
        return source.read(bands, rows)

    counted = lazy.LazyArray(source.shape, source.dtype, read, source.by_rows)
    hs.write_cube(hs.Cube(counted, WAVELENGTHS), path := tmp_path / f"cube.{suffix}")
    np.testing.assert_array_equal(hs.read_cube(path).data, unseen[0].data)
    assert sum(touched) < 1.1 * unseen[0].data.size
