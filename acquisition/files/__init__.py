"""Reading and writing cubes. A format is one module here and one line in `FORMATS`."""

import re
from dataclasses import dataclass, replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from acquisition.arrays.lazy import Array, LazyArray
from acquisition.cube import Cube
from acquisition.disk import StrPath, naming, publishing
from acquisition.errors import InputError
from acquisition.files import envi
from acquisition.files.stored import ReadOptions, Stored
from acquisition.wavelengths import from_user, require_agreement


@dataclass(frozen=True)
class Format:
    """Modules are named, not imported, so that a format's library loads only when needed."""

    name: str
    module: str
    suffixes: tuple[str, ...] = ()
    magic: tuple[bytes, ...] = ()
    reader: str = "read"
    writer: str | None = None

    def function(self, name: str) -> Any:
        return getattr(import_module(f"{__name__}.{self.module}"), name)


ENVI = Format("ENVI", "envi", (".hdr", ".img", ".raw", ".dat", ".bsq"), writer="write")
OWN_ZARR = Format("OME-Zarr", "own_zarr", (".zarr",), writer="write")
OTHER_ZARR = Format("OME-Zarr", "ome_zarr")
FOLDER = Format("folder of images", "folder")
TIVITA = Format("TIVITA", "tivita")
FORMATS = (
    Format("NumPy .npz", "numpy_files", (".npz",), (b"PK\x03\x04",), "read_npz", "write_npz"),
    Format("NumPy .npy", "numpy_files", (".npy",), (b"\x93NUMPY",), "read_npy"),
    Format("TIFF", "tiff", (".tif", ".tiff"), (b"II*\0", b"MM\0*", b"II+\0"), writer="write"),
    Format("MATLAB", "matlab", (".mat",), (b"MATLAB ",), writer="write"),
    Format("CRi .im3", "im3", (".im3",), (b"\xc1\x07\0\0",)),
    Format("single image", "folder", (".png", ".pgm", ".bmp"), (b"\x89PNG",), "read_frame"),
    ENVI,
    OWN_ZARR,
    OTHER_ZARR,
    FOLDER,
    TIVITA,
)


def read_cube(
    path: StrPath,
    wavelengths: ArrayLike | StrPath | None = None,
    *,
    axes: str | None = None,
    variable: str | None = None,
    like: Cube | None = None,
    partial: bool = False,
) -> Cube:
    """Open a cube. Large data is read from the file as it is used.

    `wavelengths` (nm in the file's band order, "450:950:5", or a text file) are for a file that
    has none. `axes` gives an unlabelled array's order, such as "yxb" for (rows, cols, bands).
    `variable` picks an array in a MATLAB or .npz file. `like` is the capture that a reference
    belongs to, and lends it wavelengths. `partial` opens the finished bands of a broken sweep.
    """
    return open_cube(path, read_options(wavelengths, axes, variable, partial), like)


def open_cube(path: StrPath, options: ReadOptions, like: Cube | None = None) -> Cube:
    if not isinstance(path, str | PathLike):
        raise InputError("Give a path, or for an array a Cube: hs.Cube(data, wavelengths).")
    path = Path(path)
    if like is not None:
        options = replace(options, expected_bands=len(like.wavelengths))
    found, stored = open_stored(path, options)
    with naming(path):
        nm = stored.wavelengths
        if like is not None and nm is None and len(stored.data) == 1:
            nm = like.wavelengths[:1]
        elif options.wavelengths is not None and (like is None or nm is None):
            if options.is_shared and found is not TIVITA:  # Its wavelengths are only nominal.
                require_agreement(nm, options.wavelengths)
            nm = options.wavelengths
        elif like is not None and nm is None and len(stored.data) == len(like.wavelengths):
            nm = like.stored_wavelengths
        if nm is None:
            raise InputError(
                f"{stored.why_no_wavelengths}. Give `wavelengths` for its {len(stored.data)} "
                "bands: a range in nm such as 450:950:5, a list, or a text file."
            )
        cube = Cube(stored.data, nm, stored.info, name=path.name)
    cube.references = stored.references
    return cube


def read_options(
    wavelengths: ArrayLike | StrPath | None = None,
    axes: str | None = None,
    variable: str | None = None,
    partial: bool = False,
) -> ReadOptions:
    if axes is not None and sorted(axes.lower()) != ["b", "x", "y"]:
        raise InputError(
            f"`axes` {axes} is not an order of the letters b (bands), y (rows) and x (cols)."
        )
    given = None if wavelengths is None else from_user(wavelengths)
    return ReadOptions(given, axes and axes.lower(), variable, partial)


def open_stored(path: Path, options: ReadOptions) -> tuple[Format, Stored]:
    """A file's format and content, whether or not it has wavelengths."""
    with naming(path):
        found = detect(path)
        stored: Stored = found.function(found.reader)(path, options)
    data = stored.data
    if not isinstance(data, LazyArray):
        return found, stored
    files = [file.resolve() for file in (envi.sources(path) if found is ENVI else [path])]
    written_at = [file.stat().st_mtime_ns for file in files]

    def read(bands: slice, rows: slice) -> Array:
        with naming(path):
            part = data.read(bands, rows)
            if [file.stat().st_mtime_ns for file in files] != written_at:
                raise InputError("It has changed since it was opened. Open it again.")
            return part

    return found, replace(stored, data=replace(data, read=read))


def write_cube(cube: Cube, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a cube in the format that the suffix names. It appears whole or not at all."""
    if not isinstance(cube, Cube):
        raise InputError("Give a Cube and then a path: hs.write_cube(hs.Cube(data, nm), path).")
    path = Path(path)
    found = check_writable(path, overwrite)
    with publishing(path) as draft:
        found.function(str(found.writer))(cube, draft)


def check_writable(path: Path, overwrite: bool) -> Format:
    found = next((f for f in FORMATS if f.writer and path.suffix.lower() in f.suffixes), None)
    if found is None:
        raise InputError(
            f"{path.name}: the suffix names no format that can be written. Use .hdr (ENVI), "
            ".ome.tif, .ome.zarr, .mat or .npz."
        )
    for file in envi.written_files(path) if found is ENVI else [path]:
        if file.is_dir() and not (found is OWN_ZARR and found.function("is_replaceable")(file)):
            raise InputError(f"{file} is a capture or a folder, and is kept. Choose another name.")
        if file.exists() and not overwrite:
            raise InputError(f"{file} exists. Choose another name, or give `overwrite`.")
    if found is ENVI and (rivals := envi.rivals(path)):
        raise InputError(
            f"{rivals[0]} would be mistaken for a part of {path.name}. Choose another name."
        )
    return found


def source_files(path: Path) -> list[Path]:
    """Every file that holds a part of the cube."""
    with naming(path):
        if path.is_dir():
            return sorted(file for file in path.rglob("*") if file.is_file())
        return envi.sources(path) if detect(path) is ENVI else [path]


def detect(path: Path) -> Format:
    if path.is_dir():
        if not any((path / name).exists() for name in (".zgroup", ".zarray", "zarr.json")):
            return FOLDER
        return OWN_ZARR if OWN_ZARR.function("our_attributes")(path) else OTHER_ZARR
    with path.open("rb") as file:
        start = file.read(64)
    suffix = path.suffix.lower()
    if not start:
        raise InputError("The file is empty. Copy it again.")
    if suffix in (".hdr", *envi.DATA_SUFFIXES) and envi.find_header(path):
        return ENVI
    for found in FORMATS:
        if start.startswith(found.magic):
            return found
    if envi.find_header(path):
        return ENVI
    if suffix == ".dat" and TIVITA.function("is_tivita")(path):
        return TIVITA
    if suffix in (".pkl", ".pickle") or re.match(rb"\x80[\x02-\x05]", start):
        raise InputError("It is a pickle, which could run code. Save it with numpy.savez.")
    for found in FORMATS:
        if suffix in found.suffixes:
            return found
    names = ", ".join(dict.fromkeys(found.name for found in FORMATS))
    raise InputError(f"It is in none of the known formats ({names}). ENVI needs its .hdr too.")
