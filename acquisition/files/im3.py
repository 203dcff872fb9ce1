"""CRi .im3. The format has no public specification, and this reader never met a real file."""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from acquisition.cube import MAX_BANDS, CubeInfo
from acquisition.errors import InputError
from acquisition.files.contract import Format, Parts, one_file
from acquisition.files.stored import ReadOptions, Stored, mapped
from acquisition.wavelengths import in_nanometers

COOKIE = 1985
CONTAINER, IMAGE, INTEGERS, FLOATS = 0, 1, 6, 7
MAX_DEPTH = 32
MAX_RECORDS = 200_000


class Record(NamedTuple):
    path: tuple[str, ...]
    kind: int
    start: int
    size: int


def read(parts: Parts, options: ReadOptions) -> Stored:
    (path,) = parts
    with path.open("rb") as file:
        if _integers(file, 1) != (COOKIE,):
            raise InputError("It does not start as an .im3 file does. Export it again.")
        records = []
        for record in _walk(file, path.stat().st_size, ()):
            records.append(record)
            if len(records) > MAX_RECORDS:
                raise InputError(f"It has over {MAX_RECORDS:,} records. Export it as TIFF.")
        images = [
            r for r in records if r.kind == IMAGE and r.path[-1] == "Data" and "DataSet" in r.path
        ]
        if len(images) != 1:
            raise InputError(f"It holds {len(images)} cubes, not one. Export the cube as TIFF.")
        file.seek(images[0].start)
        _, width, height, bands = _integers(file, 4)
        if images[0].size - 16 != 2 * width * height * bands:
            raise InputError(
                f"Its image has {images[0].size - 16:,} bytes, which is not {width} x {height} x "
                f"{bands} 16-bit samples. Export it as TIFF."
            )
        listed = [
            number
            for record in records
            if record.path[-1] == "Wavelengths" and "SpectralLibrary" not in record.path
            for number in _numbers(file, record)
        ]
        sizes = {
            number
            for record in records
            if record.path[-1] == "MillimetersPerPixel"
            for number in _numbers(file, record)
        }
    return Stored(
        mapped(path, np.dtype("<u2"), (height, width, bands), "yxb", images[0].start + 16),
        in_nanometers(listed) if len(set(listed)) == len(listed) == bands else None,
        CubeInfo(pixel_size_mm=sizes.pop() if len(sizes) == 1 and min(sizes) > 0 else None),
        "It does not list one wavelength per band",
        {"caution": "this reader has never been tried on a real .im3 file; check the picture"},
    )


def _walk(file: BinaryIO, end: int, parents: tuple[str, ...]) -> Iterator[Record]:
    if len(parents) > MAX_DEPTH:
        raise InputError(f"Its records nest deeper than {MAX_DEPTH} levels. Export it as TIFF.")
    cut_off = InputError("A record runs past the end: the file is cut off. Copy it again.")
    while end - file.tell() > 8:
        (name_length,) = _integers(file, 1)
        if not 0 <= name_length <= min(1024, end - file.tell() - 8):
            raise cut_off
        path = (*parents, file.read(name_length).decode("latin-1"))
        size, kind = _integers(file, 2)
        record = Record(path, kind, file.tell(), size - 8)
        if not 0 <= record.size <= end - record.start:
            raise cut_off
        yield record
        if kind == CONTAINER:
            file.seek(record.start + 8)
            yield from _walk(file, record.start + record.size, path)
        file.seek(record.start + record.size)


def _numbers(file: BinaryIO, record: Record) -> list[float]:
    if record.kind not in (INTEGERS, FLOATS):
        return []
    file.seek(record.start)
    count = _integers(file, 1)[0] if _integers(file, 1)[0] else 1
    content = file.read(4 * min(max(count, 0), MAX_BANDS))
    return list(np.frombuffer(content, "<i4" if record.kind == INTEGERS else "<f4").tolist())


def _integers(file: BinaryIO, count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}i", file.read(4 * count))


IM3 = Format("CRi .im3", one_file((".im3",), (struct.pack("<i", COOKIE),)), read)
