import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hypersweep as hs
from acquisition.arrays import lazy

VALUES = np.arange(5 * 7 * 3).reshape(5, 7, 3)
INDEX = st.integers(-5, 4) | st.slices(5) | st.just([0, 2])


def test_arrays_are_not_copied():
    assert hs.Cube(VALUES, range(500, 505)).data is VALUES


def test_bands_are_sorted_with_their_details():
    cube = hs.Cube(VALUES, [700, 500, 900, 600, 800], exposure_ms=[7, 5, 9, 6, 8])
    assert cube.wavelengths.tolist() == [500, 600, 700, 800, 900]
    assert cube.info.exposure_ms == (5, 6, 7, 8, 9)
    np.testing.assert_array_equal(cube.data, VALUES[[1, 3, 0, 4, 2]])


@given(bands=INDEX, rows=st.integers(-7, 6) | st.slices(7), by_rows=st.booleans())
def test_lazy_data_indexes_like_an_array(bands, rows, by_rows):
    data = lazy.LazyArray(VALUES.shape, VALUES.dtype, lambda b, r: VALUES[b, r], by_rows)
    np.testing.assert_array_equal(data[bands, rows], VALUES[bands, rows])
    order = np.array([4, 0, 3, 1, 2])
    np.testing.assert_array_equal(
        lazy.take_bands(data, order)[bands, rows], VALUES[order][bands, rows]
    )


@pytest.mark.parametrize(
    ("data", "wavelengths", "cause"),
    [
        (VALUES, [500, 510], "2 wavelengths"),
        (VALUES, [500, 500, 510, 520, 530], "same wavelength"),
        (VALUES, [500, np.nan, 510, 520, 530], "positive"),
        (VALUES[0], [500], "bands, rows, cols"),
        (VALUES.astype(complex), range(500, 505), "complex"),
    ],
)
def test_what_is_no_cube_is_refused(data, wavelengths, cause):
    with pytest.raises(hs.InputError, match=cause):
        hs.Cube(data, wavelengths)
