"""Opening a cube in any format, and settling its wavelengths."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from acquisition.arrays.lazy import Array, LazyArray
from acquisition.cube import Cube
from acquisition.disk import StrPath, naming
from acquisition.errors import InputError
from acquisition.files.contract import Format
from acquisition.files.registry import identify
from acquisition.files.stored import ReadOptions, Stored
from acquisition.wavelengths import from_user, require_agreement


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
    _, stored = open_stored(path, options)
    with naming(path):
        nm = stored.wavelengths
        if like is not None and nm is None and len(stored.data) == 1:
            nm = like.wavelengths[:1]
        elif options.wavelengths is not None and (like is None or nm is None):
            if options.is_shared and not stored.has_nominal_wavelengths:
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
    if stored.order:
        cube.taken_wavelengths = cube.stored_wavelengths[list(stored.order)]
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
        found, parts = identify(path)
        stored = found.read(parts, options)
    data = stored.data
    if not isinstance(data, LazyArray):
        return found, stored
    files = [part.resolve() for part in parts]
    written_at = [file.stat().st_mtime_ns for file in files]

    def read(bands: slice, rows: slice) -> Array:
        with naming(path):
            part = data.read(bands, rows)
            if [file.stat().st_mtime_ns for file in files] != written_at:
                raise InputError("It has changed since it was opened. Open it again.")
            return part

    return found, replace(stored, data=replace(data, read=read))


def source_files(path: Path) -> list[Path]:
    """Every file that holds a part of the cube."""
    with naming(path):
        if path.is_dir():
            return sorted(file for file in path.rglob("*") if file.is_file())
        return list(identify(path)[1])
