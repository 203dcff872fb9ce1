import json

import numpy as np
import pytest
import scipy.io
import shapely
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, PngImagePlugin

import hypersweep as hs
from acquisition.annotations.classes import NO_CLASS
from acquisition.annotations.coding import Coding
from acquisition.annotations.ground_truth import Truth, read_truth
from acquisition.annotations.masks import PALETTE, is_prediction, write_mask
from acquisition.annotations.outlines import outline, rasterize

CODES = np.array([[0, 1, 2], [3, 4, 2]], np.uint8)
BINARY = (CODES == 2).astype(np.uint8)
RING = np.pad(np.pad([[1]], 1), 1, constant_values=1).astype(np.uint8)


@given(
    arrays(
        np.uint8,
        array_shapes(min_dims=2, max_dims=2, max_side=14),
        elements=st.integers(0, 2),
        fill=st.nothing(),
    )
)
@example(RING)
@example(np.eye(4, dtype=np.uint8))
def test_mask_to_polygons_to_mask(mask):
    outlines = outline(mask)
    assert all(
        shapely.geometry.shape(feature["geometry"]).is_valid for feature in outlines["features"]
    )
    np.testing.assert_array_equal(Truth(rasterize(json.dumps(outlines), mask.shape)).mask, mask)


def test_qupath_outlines_keep_holes_and_leave_the_rest_unlabelled():
    rings = [[[0, 0], [5, 0], [5, 5], [0, 5], [0, 0]], [[1, 1], [4, 1], [4, 4], [1, 4], [1, 1]]]
    feature = {
        "geometry": {"type": "Polygon", "coordinates": rings},
        "properties": {"classification": {"name": "Tumor"}},
    }
    tumor = np.pad(np.zeros((3, 3), bool), 1, constant_values=True)
    np.testing.assert_array_equal(
        rasterize(json.dumps([feature]), (5, 5)), np.where(tumor, 1, NO_CLASS)
    )
    outside = Coding.parse("tumor=Tumor, normal=outside")
    np.testing.assert_array_equal(rasterize(json.dumps([feature]), (5, 5), outside), tumor)
    with pytest.raises(hs.InputError, match="outside the cube"):
        rasterize(json.dumps([feature]), (2, 2))


def test_every_format_gives_the_same_binary_mask(tmp_path):
    Image.fromarray(BINARY * 255).save(tmp_path / "gray.png")
    Image.fromarray(BINARY > 0).save(tmp_path / "bits.png")
    Image.fromarray(BINARY[..., None] * np.array([255, 0, 0], np.uint8)).save(tmp_path / "red.png")
    white_first = Image.fromarray(1 - BINARY)
    white_first.putpalette([255] * 3 + [0] * 3)
    white_first.save(tmp_path / "palette.png")
    tifffile.imwrite(tmp_path / "a.tif", BINARY.astype("f4"))
    np.save(tmp_path / "a.npy", BINARY > 0)
    scipy.io.savemat(tmp_path / "a.mat", {"gt": BINARY > 0})
    hs.write_cube(hs.Cube(BINARY[None], [1]), tmp_path / "a.hdr")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_truth(path, (2, 3)).mask, BINARY, path.name)


def test_other_codings_need_labels_and_what_they_omit_is_unlabelled(tmp_path):
    np.save(path := tmp_path / "a.npy", CODES)
    with pytest.raises(hs.InputError, match="`labels`"):
        read_truth(path, (2, 3))
    assert read_truth(path, (2, 3), Coding.parse("Tumour=2;normal=1,3")).mask.tolist() == [
        [2, 0, 1],
        [0, 2, 1],
    ]
    with pytest.raises(hs.InputError, match="2 x 3 pixels, but its cube is 3 x 2"):
        read_truth(path, (3, 2))


def test_our_masks_are_paletted_marked_and_describe_themselves(tmp_path):
    write_mask(CODES % 3, path := tmp_path / "a.png", simulated=True)
    with Image.open(path) as image:
        assert (image.mode, image.info["Warning"]) == ("P", "SIMULATED DATA")
        np.testing.assert_array_equal(image, CODES % 3)
    np.testing.assert_array_equal(read_truth(path, (2, 3)).mask, CODES % 3)


def saved_again(path, image):
    """As an image editor does it: with other pixels, and the same text."""
    text = PngImagePlugin.PngInfo()
    with Image.open(path) as original:
        for key, value in original.text.items():
            text.add_text(key, value)
    image.save(path, pnginfo=text)


@pytest.mark.parametrize("form", ["RGB", "RGBA", "reordered"])
def test_our_mask_means_the_same_after_an_editor_saved_it(form, tmp_path):
    mask = CODES % 3
    write_mask(mask, path := tmp_path / "mask.png", simulated=True)
    with Image.open(path) as image:
        edited = image.remap_palette([1, 2, 0]) if form == "reordered" else image.convert(form)
    saved_again(path, edited)
    np.testing.assert_array_equal(read_truth(path, mask.shape).mask, mask)
    saved_again(path, edited.convert("L"))
    with pytest.raises(hs.InputError, match="#e69f00"):
        read_truth(path, mask.shape)


def test_a_prediction_that_was_corrected_is_no_longer_one(tmp_path):
    write_mask(BINARY, path := tmp_path / "mask.png", simulated=True)
    assert is_prediction(path)
    with Image.open(path) as image:
        edited = image.copy()
    edited.putpixel((0, 0), 1)
    saved_again(path, edited)
    assert not is_prediction(path)


def paletted(indices, *colors):
    image = Image.fromarray(np.asarray(indices, np.uint8))
    image.putpalette([level for color in colors for level in color])
    return image


BLACK, WHITE, RED, BLUE = (0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 0, 255)


def test_a_tiff_mask_is_its_stored_values(tmp_path):
    tifffile.imwrite(tmp_path / "bits.tif", BINARY > 0)
    tifffile.imwrite(tmp_path / "inverting.tif", BINARY * 255, photometric="miniswhite")
    Image.fromarray(BINARY > 0).save(tmp_path / "pillow.tif")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_truth(path, (2, 3)).mask, BINARY, path.name)


@pytest.mark.parametrize(
    ("image", "labels", "expected"),
    [
        (paletted(1 - BINARY, RED, BLACK), None, BINARY),
        (paletted(BINARY, BLACK, RED), None, BINARY),
        (paletted(BINARY, BLACK, BLACK), None, BINARY),
        (paletted(BINARY, BLUE, RED), None, "no black"),
        (paletted(BINARY, BLUE, RED), "tumor=1,normal=0", BINARY),
        (paletted(BINARY, BLUE, RED), "tumor=#ff0000,normal=#0000ff", BINARY),
        (paletted(BINARY, BLACK, (128, 128, 128), WHITE), "tumor=1,normal=0", BINARY),
        (paletted(BINARY, BLACK, WHITE), "tumor=255,normal=0", BINARY),
        (paletted(1 - BINARY, WHITE, BLACK), "tumor=255,normal=0", "palette index"),
        (Image.new("RGB", (3, 2), WHITE), "tumor=#ff0000,normal=#ffffff", 0 * BINARY),
        (paletted(BINARY, BLACK, WHITE).convert("RGB"), "tumor=255,normal=0", BINARY),
        (paletted(CODES % 3, BLACK, BLUE, WHITE).convert("RGB"), None, "#0000ff, #ffffff"),
        # Our own masks, after an editor dropped their text.
        (paletted(0 * BINARY, *PALETTE).convert("RGB"), None, 0 * BINARY),
        (paletted(2 * BINARY, *PALETTE), None, 2 * BINARY),
        (paletted(CODES % 3, *PALETTE).convert("RGB"), "tumor=1,normal=0", CODES % 3),
    ],
)
def test_pictures_are_read_by_what_they_show_or_refused(image, labels, expected, tmp_path):
    image.save(path := tmp_path / "mask.png")
    coding = labels and Coding.parse(labels)
    if isinstance(expected, str):
        with pytest.raises(hs.InputError, match=expected):
            read_truth(path, (2, 3), coding)
    else:
        np.testing.assert_array_equal(read_truth(path, (2, 3), coding).mask, expected)
