"""One multipart form: its parts as they arrive, and the cubes that they make."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, BinaryIO

from fastapi import HTTPException
from python_multipart.multipart import parse_options_header

from acquisition.cube import Wavelengths
from acquisition.errors import InputError
from acquisition.wavelengths import parse_list
from inference.opening import Opening, Paths

MOST_TEXT_BYTES = 100_000


class Upload:
    """The parts of one form. A file field may repeat, for ENVI's two files or an image per band."""

    def __init__(
        self, folder: Path, files: Collection[str], texts: Collection[str], most_files: int
    ):
        self._folder, self._files, self._texts, self._most_files = folder, files, texts, most_files
        self._paths: dict[str, list[Path]] = {}
        self._values: dict[str, bytearray] = {}
        self._headers: list[list[bytes]] = []
        self._target: BinaryIO | bytearray = bytearray()
        self._parts = 0
        self.is_complete = False

    def text(self, field: str) -> str | None:
        return self._values.get(field, b"").decode(errors="replace").strip() or None

    def path(self, field: str) -> Path | None:
        paths = self._paths.get(field, [])
        headers = [path for path in paths if path.suffix.lower() == ".hdr"]
        if len(headers) == 1 and len(paths) == 2:
            # Whatever the client called the two, they belong together.
            (data,) = (path for path in paths if path not in headers)
            paths[:] = [headers[0], data.rename(headers[0].with_suffix(".img"))]
            return headers[0]
        return paths[0].parent if len(paths) > 1 else next(iter(paths), None)

    def required(self, field: str) -> Path:
        if path := self.path(field):
            return path
        raise InputError(f"The form has no file '{field}'. With curl: -F {field}=@FILE")

    def wavelengths(self) -> Wavelengths | None:
        """Parsed here, as `read_cube` would also take the text as a path on this machine."""
        listed = self.text("wavelengths")
        return parse_list(listed) if listed else None

    def opening(self) -> Opening:
        line_scan = (self.text("line_scan") or "").lower() in ("true", "1", "yes", "on")
        return Opening(
            self.wavelengths(),
            self.text("axes"),
            self.text("variable"),
            line_scan,
        )

    def paths(self) -> Paths:
        return Paths(self.required("cube"), self.path("white"), self.path("dark"))

    def callbacks(self) -> Any:
        def add_to_header(part: int) -> Any:
            def add(data: bytes, start: int, end: int) -> None:
                self._headers[-1][part] += data[start:end]

            return add

        return {
            "on_part_begin": self._headers.clear,
            "on_header_begin": lambda: self._headers.append([b"", b""]),
            "on_header_field": add_to_header(0),
            "on_header_value": add_to_header(1),
            "on_headers_finished": self._begin,
            "on_part_data": self._write,
            "on_part_end": self.close,
            "on_end": lambda: setattr(self, "is_complete", True),
        }

    def close(self) -> None:
        if not isinstance(self._target, bytearray):
            self._target.close()

    def _begin(self) -> None:
        headers = {name.lower(): value for name, value in self._headers}
        _, options = parse_options_header(headers.get(b"content-disposition", b""))
        field = options.get(b"name", b"").decode(errors="replace")
        self._parts += 1
        if self._parts > self._most_files:
            raise HTTPException(
                413, f"The form has over {self._most_files} parts. Send one cube file."
            )
        if field in self._texts:
            self._target = self._values[field] = bytearray()
        elif field in self._files:
            given = options.get(b"filename", b"").decode(errors="replace")
            name = re.sub(r"[^\w. -]", "_", re.split(r"[/\\]", given)[-1], flags=re.A)[-100:].strip(
                ". "
            )
            if re.match(r"$|(con|prn|aux|nul|com\d|lpt\d)\b", name, re.I):  # Windows' devices
                name = f"{field}-{name}"
            path = self._folder / field / name
            if path.exists():
                raise InputError(
                    f"The form has '{field}' twice with the same file name. Send it once."
                )
            path.parent.mkdir(exist_ok=True)
            self._paths.setdefault(field, []).append(path)
            self._target = path.open("wb")
        else:
            known = ", ".join([*self._files, *self._texts])
            raise InputError(f"The form field '{field[:50]}' is unknown. The fields are {known}.")

    def _write(self, data: bytes, start: int, end: int) -> None:
        if not isinstance(self._target, bytearray):
            self._target.write(memoryview(data)[start:end])
        elif len(self._target) + end - start > MOST_TEXT_BYTES:
            raise HTTPException(413, f"A text field is over {MOST_TEXT_BYTES:,} bytes.")
        else:
            self._target += data[start:end]
