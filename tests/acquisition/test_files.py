"""What we write, read by others; what others write, read by us."""

import gzip
import struct
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import spectral
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import hypersweep as hs
from acquisition.files.reading import open_cube
from acquisition.files.stored import ReadOptions

NM = [450.0, 500.5, 620.0, 900.0]
DATA = np.random.default_rng(1).integers(0, 4000, (4, 5, 7), dtype=np.uint16)
CUBE = hs.Cube(
    DATA,
    NM,
    kind="raw",
    simulated=True,
    pixel_size_mm=0.025,
    subject="a = {b}\n;é",
    exposure_ms=[1, 2, 3, 4],
    witness=(1, 2, 4, 5),
    verdict=[{"check": "drift", "level": "retake", "message": "By +3 % {a = <b>}\n;é"}],
)
SUFFIXES = [".hdr", ".npz", ".ome.tif", ".ome.zarr", ".mat"]
ROWS_COLS_BANDS = DATA.transpose(1, 2, 0)

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")  # Spectral Python's own files


def check(cube, data=DATA, wavelengths=NM):
    np.testing.assert_array_equal(cube.data, data)
    np.testing.assert_allclose(cube.wavelengths, wavelengths)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(
    shape=st.lists(st.integers(1, 9), min_size=3, max_size=3, unique=True),
    dtype=st.sampled_from(["u1", "i2", "u2", ">u2", "i4", "f4", "f8"]),
)
def test_round_trip(tmp_path, suffix, shape, dtype):
    data = (np.random.default_rng(0).random(shape) * 200).astype(dtype)
    wavelengths = 400.125 + 7.3 * np.arange(shape[0])
    hs.write_cube(hs.Cube(data, wavelengths), tmp_path / f"cube{suffix}", overwrite=True)
    cube = hs.read_cube(tmp_path / f"cube{suffix}")
    check(cube, data, wavelengths)
    assert cube.data.dtype == np.dtype(dtype).newbyteorder("=")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_details_travel_with_the_cube_and_it_is_never_replaced_unasked(tmp_path, suffix):
    hs.write_cube(CUBE, path := tmp_path / f"cube{suffix}")
    with pytest.raises(hs.InputError, match="exists"):
        hs.write_cube(hs.Cube(DATA * 0, NM), path)
    assert hs.read_cube(path).info == CUBE.info
    check(hs.read_cube(path))


def test_others_read_what_we_write(tmp_path):
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader

    for suffix in SUFFIXES:
        hs.write_cube(CUBE, tmp_path / f"cube{suffix}")
    envi = spectral.envi.open(tmp_path / "cube.hdr")
    np.testing.assert_array_equal(envi.open_memmap(), ROWS_COLS_BANDS)
    assert envi.bands.centers == NM
    assert "SIMULATED" in envi.metadata["description"]
    with tifffile.TiffFile(tmp_path / "cube.ome.tif") as file:
        np.testing.assert_array_equal(file.asarray(), DATA)
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [channel["EmissionWavelength"] for channel in pixels["Channel"]] == NM
    assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeXUnit"]) == (0.025, "mm")
    np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "cube.mat")["data"], ROWS_COLS_BANDS)
    with np.load(tmp_path / "cube.npz") as arrays:
        np.testing.assert_array_equal(arrays["data"], DATA)
    image = next(iter(Reader(parse_url(tmp_path / "cube.ome.zarr"))()))
    np.testing.assert_array_equal(image.data[0], DATA)
    assert image.metadata["channel_names"] == ["450 nm", "500.5 nm", "620 nm", "900 nm"]
    assert image.metadata["coordinateTransformations"][0][0]["scale"] == [1, 0.025, 0.025]


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f4", "f8", "u2", "u4", "i8", "u8"])
@pytest.mark.parametrize("byte_order", [0, 1])
def test_envi_from_spectral_python(tmp_path, interleave, dtype, byte_order):
    data = (DATA % 200).astype(dtype)
    spectral.envi.save_image(
        str(tmp_path / "a.hdr"),
        data.transpose(1, 2, 0),
        interleave=interleave,
        byteorder=byte_order,
        metadata={"wavelength": NM},
    )
    check(hs.read_cube(tmp_path / "a.hdr"), data)
    hs.write_cube(hs.read_cube(tmp_path / "a.img"), tmp_path / "b.hdr")
    np.testing.assert_array_equal(
        spectral.envi.open(tmp_path / "b.hdr").open_memmap(), data.transpose(1, 2, 0)
    )


def envi(folder, extra="wavelength = {450, 500.5, 620, 900}", content=None, name="a.raw", end="\n"):
    header = "ENVI\n; a comment\nSamples=7\n LINES = 5\nbands = 4\n"
    header += f"data  type = 12\nInterleave = Bil\nsensor =\n{extra}"
    (folder / "a.hdr").write_bytes(header.replace("\n", end).encode())
    (folder / name).write_bytes(DATA.transpose(1, 0, 2).tobytes() if content is None else content)
    return folder / "a.hdr"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["a", "a.DAT", "a.bil"])
@pytest.mark.parametrize(
    "listing",
    [
        "wavelength = {450\n,500.5\n,620\n,900\t}",
        "wavelength = {0.45, 0.5005, 0.62, 0.9}",
        "wavelength units = Micrometers\nwavelength =\n{0.45, 0.5005, 0.62, 0.9}",
        "band names = {450 nm, 500.5 nm, 620 nm, 900 nm}",
    ],
)
def test_envi_as_it_is_really_written(tmp_path, end, name, listing):
    check(hs.read_cube(envi(tmp_path, listing, name=name, end=end)))


def test_envi_offset_compression_order_and_scale(tmp_path):
    content = DATA.transpose(1, 0, 2).tobytes()
    listed = "wavelength = {900, 620, 500.5, 450}\n"
    check(
        hs.read_cube(envi(tmp_path, listed + "header offset = 3", b"abc" + content + b"more")),
        DATA[::-1],
    )
    check(
        hs.read_cube(envi(tmp_path, listed + "file compression = 1", gzip.compress(content))),
        DATA[::-1],
    )
    scaled = hs.read_cube(
        envi(
            tmp_path,
            listed + f"reflectance scale factor = 10000\ndata ignore value = {DATA[0, 0, 0]}",
        )
    )
    assert scaled.info.kind == "reflectance"
    hs.write_cube(scaled, tmp_path / "again.hdr")
    expected = np.where(DATA[0, 0, 0] == DATA, np.nan, DATA / 10000)[::-1]
    np.testing.assert_allclose(hs.read_cube(tmp_path / "again.hdr").data, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "listing",
    [
        "",
        "wavelength = {1, 2, 3, 4}",
        "wavelength = {450, 500}",
        "wavelength = {5000, 6000, 7000, 8000}",
    ],
)
def test_wavelengths_are_never_guessed(tmp_path, listing):
    with pytest.raises(hs.InputError, match="`wavelengths`"):
        hs.read_cube(envi(tmp_path, listing))
    check(hs.read_cube(tmp_path / "a.hdr", "450,500.5,620,900"))


def test_axes_are_never_guessed(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(ROWS_COLS_BANDS))
    check(hs.read_cube(tmp_path / "a.npy", NM))
    np.save(tmp_path / "b.npy", ROWS_COLS_BANDS[:4])
    with pytest.raises(hs.InputError, match="`axes`"):
        hs.read_cube(tmp_path / "b.npy", NM)
    check(hs.read_cube(tmp_path / "b.npy", NM, axes="yxb"), DATA[:, :4])


def test_matlab(tmp_path):
    scipy.io.savemat(
        tmp_path / "a.mat",
        {"one": ROWS_COLS_BANDS, "two": ROWS_COLS_BANDS * 2, "wl": NM},
        do_compression=True,
    )
    with pytest.raises(hs.InputError, match="`variable`"):
        hs.read_cube(tmp_path / "a.mat")
    check(hs.read_cube(tmp_path / "a.mat", variable="two"), DATA * 2)
    scipy.io.savemat(
        tmp_path / "b.mat", {"Y": DATA.transpose(0, 2, 1).reshape(4, -1), "nRow": 5, "nCol": 7}
    )
    check(hs.read_cube(tmp_path / "b.mat", NM))
    with h5py.File(tmp_path / "c.mat", "w", userblock_size=512) as file:
        file["cube"], file["wavelengths"] = ROWS_COLS_BANDS.T, np.array([NM])
    with (tmp_path / "c.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    check(hs.read_cube(tmp_path / "c.mat"))


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_plain_tiff_stacks(tmp_path, compression):
    options = {"photometric": "minisblack", "compression": compression}
    tifffile.imwrite(tmp_path / "pages.tif", DATA, byteorder=">", **options)
    tifffile.imwrite(tmp_path / "rows.tif", ROWS_COLS_BANDS, **options)
    tifffile.imwrite(tmp_path / "pixels.tif", ROWS_COLS_BANDS, planarconfig="contig", **options)
    for frame in DATA:
        tifffile.imwrite(tmp_path / "appended.tif", frame, append=True, **options)
    for name in ("pages", "rows", "pixels", "appended"):
        check(hs.read_cube(tmp_path / f"{name}.tif", NM))


@pytest.mark.parametrize("own_uuid", ['UUID="urn:uuid:own"', ""])
@pytest.mark.parametrize("named", ["a.ome.tif", "other.tif"])
def test_a_tiff_never_opens_the_files_that_it_names(tmp_path, monkeypatch, own_uuid, named):
    uuid = "own" if named == "a.ome.tif" else "other"
    channels = "".join(f'<Channel Name="{nm} nm" SamplesPerPixel="1"/>' for nm in NM)
    ome = f"""<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" {own_uuid}><Image>
        <Pixels DimensionOrder="XYCZT" SizeX="7" SizeY="5" SizeC="4" SizeZ="1" SizeT="1">
        {channels}<TiffData PlaneCount="4"><UUID FileName="{named}">urn:uuid:{uuid}</UUID>
        </TiffData></Pixels></Image></OME>"""
    path, plain = tmp_path / "a.ome.tif", {"photometric": "minisblack", "metadata": None}
    tifffile.imwrite(path, DATA, description=ome, **plain)
    tifffile.imwrite(tmp_path / "other.tif", DATA * 0, **plain)
    opened, plain_open = set(), open

    def watched_open(file, *arguments, **options):
        opened.add(Path(file).name)
        return plain_open(file, *arguments, **options)

    monkeypatch.setattr("builtins.open", watched_open)
    check(hs.read_cube(path))
    assert "other.tif" not in opened
    tifffile.imread(path)  # Left to itself, tifffile follows the name, and that would be seen.
    assert named in opened


def test_a_folder_of_images(tmp_path):
    for number, (nm, frame) in enumerate(zip([450, 500.5, 620, 1000], DATA, strict=True)):
        Image.fromarray(frame).save(tmp_path / f"mouse7_{number}_{nm}.png")
    Image.new("RGB", (2, 2)).save(tmp_path / "preview.png")
    check(hs.read_cube(tmp_path), DATA, [450, 500.5, 620, 1000])


def test_ome_zarr_from_another_program(tmp_path):
    axes = [{"name": name} for name in "tcz"] + [
        {"name": name, "unit": "micrometer"} for name in "yx"
    ]
    level = {
        "path": "s0",
        "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1, 25, 25]}],
    }
    ome = {
        "multiscales": [{"axes": axes, "datasets": [level]}],
        "omero": {"channels": [{"label": f"{nm}nm"} for nm in NM]},
    }
    zarr.create_group(tmp_path / "a.zarr", attributes={"ome": ome}).create_array(
        "s0", data=DATA[None, :, None]
    )
    check(cube := hs.read_cube(tmp_path / "a.zarr"))
    assert cube.info.pixel_size_mm == pytest.approx(0.025)


def test_tivita(tmp_path, random):
    stored = random.random((6, 4, 100)).astype(">f4")
    (tmp_path / "x_SpecCube.dat").write_bytes(struct.pack(">3i", 6, 4, 100) + stored.tobytes())
    cube = hs.read_cube(tmp_path / "x_SpecCube.dat")
    check(cube, stored[:, ::-1].transpose(2, 1, 0), range(500, 1000, 5))
    np.testing.assert_array_equal(cube.data[3, 1::2], stored[:, ::-1, 3].T[1::2])
    assert cube.info.kind == "reflectance"
    # Wavelengths that were given for many files overrule nominal ones, but never stated ones.
    shared = ReadOptions(wavelengths=cube.wavelengths + 1, is_shared=True)
    assert open_cube(tmp_path / "x_SpecCube.dat", shared).wavelengths[0] == 501
    hs.write_cube(cube, tmp_path / "x.npz")
    with pytest.raises(hs.InputError, match="wavelengths"):
        open_cube(tmp_path / "x.npz", shared)


def test_im3_as_its_two_open_readers_describe_it(tmp_path):
    def record(name, kind, payload):
        return (
            struct.pack("<i", len(name))
            + name.encode()
            + struct.pack("<2i", len(payload) + 8, kind)
            + payload
        )

    def container(name, *children):
        return record(name, 0, bytes(8) + b"".join(children))

    image = record("Data", 1, struct.pack("<4i", 1, 7, 5, 4) + ROWS_COLS_BANDS.tobytes())
    listed = record("Wavelengths", 7, struct.pack("<2i4f", 1, 4, *NM))
    content = container(
        "",
        record("Odd", 3, b"?"),
        container("DataSet", container("", image, container("Spectra", listed))),
    )
    (tmp_path / "a.im3").write_bytes(struct.pack("<i", 1985) + content)
    check(hs.read_cube(tmp_path / "a.im3"))


def test_a_reference_without_wavelengths_has_its_captures_order(tmp_path):
    values = np.arange(3 * 4 * 5, dtype="u2").reshape(3, 4, 5)
    np.savez(tmp_path / "raw.npz", data=values, wavelengths=[600, 550, 500])
    np.save(tmp_path / "white.npy", values)
    white = hs.read_cube(tmp_path / "white.npy", like=hs.read_cube(tmp_path / "raw.npz"))
    np.testing.assert_array_equal(white.data, values[::-1])


@pytest.mark.parametrize(("old", "new"), [("x.img.hdr", "x.img"), ("x.raw", "x.hdr")])
def test_envi_is_not_written_where_another_file_would_pair_with_it(tmp_path, old, new):
    (tmp_path / old).touch()
    with pytest.raises(hs.InputError, match=f"{old} would be mistaken"):
        hs.write_cube(hs.Cube(np.ones((1, 2, 2)), [500]), tmp_path / new, overwrite=True)


@pytest.mark.parametrize("suffix", ["hdr", "npz", "ome.tif", "ome.zarr"])
def test_an_open_cube_notices_that_its_file_was_replaced(tmp_path, suffix):
    path = tmp_path / f"cube.{suffix}"
    hs.write_cube(hs.Cube(np.ones((2, 3, 4)), [500, 600]), path)
    opened = hs.read_cube(path)
    np.asarray(opened.data)
    time.sleep(0.02)  # File times are coarse.
    hs.write_cube(hs.Cube(np.zeros((2, 3, 4)), [500, 600]), path, overwrite=True)
    with pytest.raises(hs.InputError, match="changed since"):
        np.asarray(opened.data)


def test_big_endian_values_in_descending_order(tmp_path):
    values = np.arange(3 * 4 * 5, dtype=">u2").reshape(3, 4, 5)
    hs.write_cube(hs.Cube(values, [600, 550, 500]), tmp_path / "cube.npz")
    np.testing.assert_array_equal(hs.read_cube(tmp_path / "cube.npz").data, values[::-1])
