"""A multipart body, taken apart into files and texts as it arrives."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import BinaryIO

from fastapi import HTTPException
from multipart import MultipartError, MultipartSegment, PushMultipartParser

from acquisition.disk import storage_errors
from acquisition.errors import InputError
from server.http.uploads import Upload

MOST_TEXT_BYTES = 100_000
# Decodes any bytes, as a client on Windows may name its files in a code page.
HEADER_CHARSET = "latin1"


class FormParser:
    def __init__(
        self,
        boundary: str,
        folder: Path,
        files: Collection[str],
        texts: Collection[str],
        most_parts: int,
    ) -> None:
        self._parser = PushMultipartParser(boundary, header_charset=HEADER_CHARSET)
        self._folder, self._files, self._texts, self._most_parts = folder, files, texts, most_parts
        self._paths: dict[str, list[Path]] = {}
        self._values: dict[str, bytearray] = {}
        self._part: BinaryIO | bytearray = bytearray()
        self._parts = 0

    def parse(self, chunks: Iterable[bytes]) -> None:
        with storage_errors(Path("the upload")):
            for chunk in chunks:
                for event in self._parser.parse(chunk):
                    if isinstance(event, MultipartSegment):
                        self._begin(event)
                    elif event is None:
                        self.close()
                    else:
                        self._write(event)

    def close(self) -> None:
        """Close the file that is being written, if there is one."""
        if not isinstance(self._part, bytearray):
            self._part.close()

    def finish(self) -> Upload:
        try:
            self._parser.close()
        except MultipartError:
            raise HTTPException(400, "The multipart body is cut off. Send it again.") from None
        return Upload(self._paths, self._values)

    def _begin(self, segment: MultipartSegment) -> None:
        field = _as_utf8(segment.name)
        self._parts += 1
        if self._parts > self._most_parts:
            raise HTTPException(
                413, f"The form has over {self._most_parts} parts. Send one cube file."
            )
        if field in self._texts:
            self._part = self._values[field] = bytearray()
        elif field in self._files:
            path = self._folder / field / _safe_name(_as_utf8(segment.filename), field)
            if path.exists():
                raise InputError(
                    f"The form has '{field}' twice with the same file name. Send it once."
                )
            path.parent.mkdir(exist_ok=True)
            self._paths.setdefault(field, []).append(path)
            self._part = path.open("wb")
        else:
            known = ", ".join([*self._files, *self._texts])
            raise InputError(f"The form field '{field[:50]}' is unknown. The fields are {known}.")

    def _write(self, data: bytes) -> None:
        if not isinstance(self._part, bytearray):
            self._part.write(data)
        elif len(self._part) + len(data) > MOST_TEXT_BYTES:
            raise HTTPException(413, f"A text field is over {MOST_TEXT_BYTES:,} bytes.")
        else:
            self._part += data


def _as_utf8(header_value: str | None) -> str:
    return (header_value or "").encode(HEADER_CHARSET).decode(errors="replace")


def _safe_name(given: str, field: str) -> str:
    """Its end is kept, as that tells the format and perhaps the wavelength."""
    name = re.sub(r"[^\w. -]", "_", re.split(r"[/\\]", given)[-1], flags=re.A)[-100:].strip(". ")
    is_windows_device = re.match(r"(con|prn|aux|nul|com\d|lpt\d)\b", name, re.I)
    return f"{field}-{name}" if is_windows_device or not name else name
