"""The contract that makes a format one file and one line."""

import os
import subprocess
import sys

import numpy as np
import pytest

import hypersweep as hs
from acquisition.files import registry
from acquisition.files.contract import Evidence, Format, Writer
from acquisition.files.reading import source_files
from acquisition.files.stored import Stored, mapped
from hypersweep.cli.options import protect_inputs

CUBE = hs.Cube(np.arange(24, dtype="u2").reshape(2, 3, 4), [500, 600])


def duo_parts(path):
    return path.with_suffix(".duo"), path.with_suffix(".values")


def recognize_duo(path, start):
    return duo_parts(path) if start.startswith(b"DUO ") else None


def read_duo(parts, options):
    rows, cols, *wavelengths = map(float, parts[0].read_text().split()[1:])
    shape = (len(wavelengths), int(rows), int(cols))
    return Stored(mapped(parts[1], np.dtype("u2"), shape, "byx"), np.array(wavelengths))


def write_duo(cube, path):
    description, values = duo_parts(path)
    description.write_text(" ".join(map(str, ["DUO", *cube.shape[1:], *cube.wavelengths])))
    np.asarray(cube.data).tofile(values)


DUO = Format(
    "Duo",
    {Evidence.SIGNATURE: recognize_duo},
    read_duo,
    Writer(write_duo, (".duo",), ".duo", parts=duo_parts),
)


def test_a_made_up_format_of_two_files_needs_one_registration(tmp_path, monkeypatch):
    path, values = duo_parts(tmp_path / "a")
    with pytest.raises(hs.InputError, match=r"Use \.hdr \(ENVI\), .*\.mat or \.npz\.$"):
        hs.write_cube(CUBE, path)
    monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS, DUO])

    hs.write_cube(CUBE, path)
    cube = hs.read_cube(path)
    np.testing.assert_array_equal(cube.data, CUBE.data)
    assert cube.wavelengths.tolist() == [500, 600]
    assert source_files(path) == [path, values]
    with pytest.raises(hs.InputError, match="would write over"):
        protect_inputs(values, path)
    with pytest.raises(hs.InputError, match=r"\.npz or \.duo"):
        hs.write_cube(CUBE, tmp_path / "a.unknown")
    os.utime(values, (0, 0))
    with pytest.raises(hs.InputError, match="changed since"):
        np.asarray(cube.data)
    path.unlink()
    with pytest.raises(hs.InputError, match=r"a\.values exists"):
        hs.write_cube(CUBE, path)


@pytest.mark.parametrize("given", ["a.hdr", "a.raw"])
def test_no_part_of_an_input_is_written_over(tmp_path, given):
    hs.write_cube(CUBE, tmp_path / "a.raw")
    for output in ("a.hdr", "a.raw", "a.img"):
        with pytest.raises(hs.InputError, match="would write over"):
            protect_inputs(tmp_path / output, tmp_path / given)
    protect_inputs(tmp_path / "a.npz", tmp_path / given, tmp_path / "missing.hdr", None)


def test_envi_data_is_known_by_its_header_whatever_it_starts_with(tmp_path):
    like_tiff = hs.Cube(np.frombuffer(b"II*\0" * 6, "u1").reshape(2, 3, 4), [500, 600])
    hs.write_cube(like_tiff, tmp_path / "a.img")
    np.testing.assert_array_equal(hs.read_cube(tmp_path / "a.img").data, like_tiff.data)
    hs.write_cube(CUBE, tmp_path / "a.npz")
    np.testing.assert_array_equal(hs.read_cube(tmp_path / "a.npz").data, CUBE.data)
    (tmp_path / "b.raw").write_bytes(bytes(48))
    with pytest.raises(hs.InputError, match=r"no header\. Put b\.hdr"):
        hs.read_cube(tmp_path / "b.raw")


@pytest.mark.parametrize("name", ["a.img.hdr", "a.img"])
def test_the_envi_pair_is_looked_up_once(tmp_path, monkeypatch, name):
    hs.write_cube(CUBE, tmp_path / "a.img")
    (tmp_path / "a.hdr").rename(tmp_path / "a.img.hdr")
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    hs.read_cube(tmp_path / name)
    assert listed == [tmp_path]


def test_reading_envi_loads_no_other_formats_library(tmp_path):
    hs.write_cube(CUBE, tmp_path / "a.hdr")
    script = "import sys, hypersweep as hs; hs.read_cube(sys.argv[1]).load(); print(*sys.modules)"
    command = [sys.executable, "-c", script, tmp_path / "a.hdr"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "acquisition.files.envi" in loaded
    assert not loaded & {"h5py", "imagecodecs", "PIL", "scipy", "tifffile", "zarr"}
