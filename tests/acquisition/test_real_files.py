"""Other people's files, against the shapes and sums published with them."""

import numpy as np
import pytest
import spectral

import hypersweep as hs
from tests.support.helpers import TOKEN, serving
from tests.support.processes import cli

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
SINGLE = [
    "byte",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "float32",
    "float64",
    "uint16_envi_bigendian",
]
SAMPLES = {
    **{f"envi_rgbsmall_{order}": ((3, 49, 50), 448487) for order in ("bsq", "bil", "bip")},
    **dict.fromkeys(SINGLE, ((1, 20, 20), 50706)),
    **dict.fromkeys(["aea", "aea_compressed"], ((1, 3, 434), 195997)),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_gdal_samples(real_data, name):
    shape, total = SAMPLES[name]
    cube = hs.read_cube(
        real_data / f"format_samples/envi_gdal/{name}.hdr", range(500, 500 + shape[0])
    )
    assert (cube.shape, np.sum(np.asarray(cube.data), dtype=float)) == (shape, total)


def test_the_other_samples(real_data):
    folder = real_data / "format_samples"
    for name in ("envirpc", "envistat", "rotation", "testenviclasses"):
        path = folder / f"envi_gdal/{name}.hdr"
        theirs = spectral.envi.open(path).open_memmap(interleave="bsq")
        np.testing.assert_array_equal(hs.read_cube(path, 500 + np.arange(len(theirs))).data, theirs)
    with pytest.raises(hs.InputError, match="complex"):
        hs.read_cube(folder / "envi_gdal/cfloat32.hdr", [500])
    assert hs.read_cube(folder / "ome_tiff/multi-channel.ome.tif", "500:502:1").shape == (
        3,
        167,
        439,
    )
    assert hs.read_cube(folder / "tivita_synthetic/example_SpecCube.dat", "500:535:5").shape == (
        8,
        12,
        16,
    )


def test_maize_calibrates_to_the_formula(real_data, tmp_path):
    folder = real_data / "maize_raw_white_dark"
    paths = [
        folder / f"{name}.hdr"
        for name in ("4-22-22_right_same_B73_top_00", "white_reference_crop", "dark_reference_crop")
    ]
    cli("calibrate", paths[0], "--white", paths[1], "--dark", paths[2], "-o", tmp_path / "out.hdr")
    ours = hs.read_cube(tmp_path / "out.hdr")
    raw, white, dark = (
        np.fromfile(p.with_suffix(".raw"), "<u2").reshape(31, 580, 43).swapaxes(0, 1).astype(float)
        for p in paths
    )
    values = np.asarray(ours.data)
    valid = np.isfinite(values)
    assert valid[(ours.wavelengths >= 450) & (ours.wavelengths <= 950)].all()
    assert not valid[white <= dark].any()
    assert np.abs(values[valid] - (raw - dark)[valid] / (white - dark)[valid]).max() < 1e-5


def test_sediment_reads_but_its_references_do_not_fit(real_data):
    folder = real_data / "sediment_raw_white_dark"
    raw, white, dark = (
        hs.read_cube(folder / f"{prefix}CORE_XYZ.tif") for prefix in ("", "WHITEREF_", "DARKREF_")
    )
    assert [cube.shape for cube in (raw, white, dark)] == [
        (8, 85, 1199),
        (8, 37, 1312),
        (8, 234, 1312),
    ]
    assert raw.wavelengths[[0, -1]].tolist() == [560.84, 735.41]
    with pytest.raises(hs.InputError, match=r"WHITEREF.*37 x 1312.*85 x 1199"):
        hs.calibrate(raw, white, dark, line_scan=True)
    white, dark = (hs.Cube(cube.data[:, :, 88:1287], cube.wavelengths) for cube in (white, dark))
    with pytest.raises(hs.InputError, match=r"saturated in the white reference at .* nm"):
        hs.calibrate(raw, white, dark, line_scan=True)


def test_indian_pines_woods_from_python_and_over_rest(real_data, tmp_path):
    folder = real_data / "indian_pines"
    cube = hs.read_cube(folder / "Indian_pines_corrected.npy", folder / "wavelengths_nm.txt").load()
    classes = np.load(folder / "Indian_pines_gt.npy")
    assert cube.shape == (200, 145, 145)
    strips = [slice(top, top + 29) for top in range(0, 145, 29)]
    regions = [
        hs.Case(str(s), hs.Cube(cube.data[:, s], cube.wavelengths), classes[s]) for s in strips
    ]
    others = [number for number in range(1, 17) if number != 14]
    model = hs.train(regions[::2], "superpixel-svm", labels={"tumor": 14, "normal": others})
    with serving(tmp_path / "data", model=model) as url, hs.Client(url, TOKEN) as client:
        masks = [model.classify(region.cube).mask for region in regions[1::2]]
        for mask, region in zip(masks, regions[1::2], strict=True):
            np.testing.assert_array_equal(client.classify(region.cube).mask, mask)
    found, truth = np.concatenate(masks), np.concatenate([region.mask for region in regions[1::2]])
    assert np.mean(found[truth == 14] == 1) > 0.8
    assert np.mean(found[np.isin(truth, others)] == 0) > 0.8
