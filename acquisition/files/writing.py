"""Writing a cube in any format, without harm to what is there."""

from contextlib import suppress
from pathlib import Path

from acquisition.cube import Cube
from acquisition.disk import StrPath, naming, publishing
from acquisition.errors import InputError
from acquisition.files.contract import Writer
from acquisition.files.registry import identify, writer_for, writers


def write_cube(cube: Cube, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a cube in the format that the suffix names. It appears whole or not at all."""
    if not isinstance(cube, Cube):
        raise InputError("Give a Cube and then a path: hs.write_cube(hs.Cube(data, nm), path).")
    path = Path(path)
    writer = writer_for(path)
    if writer is None:
        *others, last = (known.advice for known in writers())
        raise InputError(
            f"{path.name}: the suffix names no format that can be written. Use "
            f"{', '.join(others)} or {last}."
        )
    _check_destination(writer, path, overwrite)
    with publishing(path) as draft:
        writer.write(cube, draft)


def would_overwrite(output: Path, source: Path) -> bool:
    """Whether writing `output` touches `source`, or any other part of the cube that it is."""
    writer = writer_for(output)
    written = {part.resolve() for part in (writer.parts(output) if writer else (output,))}
    read = {source.resolve()}
    with suppress(InputError), naming(source):  # What is no cube has no other parts.
        read |= {part.resolve() for part in identify(source)[1]}
    return bool(read & written) or source.resolve() in output.resolve().parents


def _check_destination(writer: Writer, path: Path, overwrite: bool) -> None:
    for part in writer.parts(path):
        if part.is_dir() and not writer.may_replace_folder(part):
            raise InputError(f"{part} is a capture or a folder, and is kept. Choose another name.")
        if part.exists() and not overwrite:
            raise InputError(f"{part} exists. Choose another name, or give `overwrite`.")
    if rivals := writer.rivals(path):
        raise InputError(
            f"{rivals[0]} would be mistaken for a part of {path.name}. Choose another name."
        )
