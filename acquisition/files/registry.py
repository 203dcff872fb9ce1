"""The known formats, and which of them a path is in. A format is one line in `FORMATS`."""

import re
from pathlib import Path

from acquisition.errors import InputError
from acquisition.files import (
    envi,
    folder,
    im3,
    matlab,
    numpy_files,
    ome_zarr,
    own_zarr,
    tiff,
    tivita,
)
from acquisition.files.contract import Evidence, Format, Parts, Writer

FORMATS = [
    envi.ENVI,
    tiff.TIFF,
    own_zarr.OWN_ZARR,
    ome_zarr.OTHER_ZARR,
    matlab.MATLAB,
    numpy_files.NPZ,
    numpy_files.NPY,
    im3.IM3,
    folder.SINGLE_IMAGE,
    folder.FOLDER,
    tivita.TIVITA,
]
START_BYTES = 64


def identify(path: Path) -> tuple[Format, Parts]:
    """A cube's format, and what it consists of."""
    start = b"" if path.is_dir() else _start(path)
    for evidence in Evidence:
        if evidence is Evidence.LAST_RESORT and _is_pickle(path, start):
            raise InputError("It is a pickle, which could run code. Save it with numpy.savez.")
        for known in FORMATS:
            recognize = known.recognizers.get(evidence)
            if recognize and (parts := recognize(path, start)):
                return known, parts
    names = ", ".join(dict.fromkeys(known.name for known in FORMATS))
    raise InputError(f"It is in none of the known formats ({names}). ENVI needs its .hdr too.")


def writers() -> list[Writer]:
    return [known.writer for known in FORMATS if known.writer]


def writer_for(path: Path) -> Writer | None:
    return next((writer for writer in writers() if path.suffix.lower() in writer.suffixes), None)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(START_BYTES)
    if not start:
        raise InputError("The file is empty. Copy it again.")
    return start


def _is_pickle(path: Path, start: bytes) -> bool:
    is_named_so = path.suffix.lower() in (".pkl", ".pickle") and not path.is_dir()
    return is_named_so or bool(re.match(rb"\x80[\x02-\x05]", start))
