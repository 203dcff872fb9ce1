"""What a file format must say of itself: how it is recognized, read and written.

Every format's file is imported to recognize a cube, so a library that only one format needs is
imported inside that format's functions.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from acquisition.cube import Cube
from acquisition.files.stored import ReadOptions, Stored

# The files, or the one folder, that a cube consists of.
Parts = tuple[Path, ...]
# Given a path and its first bytes (a folder has none), the cube's parts; None if it is not ours.
Recognizer = Callable[[Path, bytes], Parts | None]


class Evidence(Enum):
    """From the strongest to the weakest. The format with the strongest evidence gets the file."""

    DESCRIPTION = auto()  # A header or metadata says so; the data itself may start with anything.
    SIGNATURE = auto()
    RESEMBLANCE = auto()
    LAST_RESORT = auto()


@dataclass(frozen=True)
class Writer:
    """`advice` is how a message names the format's suffix."""

    write: Callable[[Cube, Path], None]
    suffixes: tuple[str, ...]
    advice: str
    parts: Callable[[Path], Parts] = lambda path: (path,)
    may_replace_folder: Callable[[Path], bool] = lambda folder: False
    # Files beside the path that a reader would take for parts of the new cube.
    rivals: Callable[[Path], list[Path]] = lambda path: []


@dataclass(frozen=True)
class Format:
    name: str
    recognizers: Mapping[Evidence, Recognizer]
    read: Callable[[Parts, ReadOptions], Stored]
    writer: Writer | None = None


def one_file(
    suffixes: tuple[str, ...], signatures: tuple[bytes, ...]
) -> dict[Evidence, Recognizer]:
    """The recognizers of a single file: by its first bytes, or else by its suffix."""

    def by_signature(path: Path, start: bytes) -> Parts | None:
        return (path,) if start.startswith(signatures) else None

    def by_suffix(path: Path, start: bytes) -> Parts | None:
        return (path,) if path.suffix.lower() in suffixes and not path.is_dir() else None

    return {Evidence.SIGNATURE: by_signature, Evidence.LAST_RESORT: by_suffix}
