"""Multipart uploads, spooled straight into the data folder and removed after the request."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import anyio
from fastapi import HTTPException, Request
from filelock import FileLock, Timeout
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from acquisition.cube import Wavelengths
from acquisition.disk import require_space, storage_errors
from acquisition.errors import InputError
from acquisition.wavelengths import parse_list
from inference.opening import Opening, Paths
from server.settings import Limits

BATCH_BYTES = 4 * 2**20
MOST_TEXT_BYTES = 100_000
CUBE_FIELDS = {
    "cube": "Any readable cube. Repeat the field for ENVI's two files, or an image per band",
    "white": "The white reference of raw counts",
    "dark": "The dark reference of raw counts",
}
OPENING_FIELDS = {
    "wavelengths": "For files that have none: 450:950:5, or a list in nm",
    "axes": "Axis order of an unlabelled array: yxb is (rows, cols, bands)",
    "variable": "The array to read from a MATLAB or .npz file",
    "line_scan": "true to average each reference over its lines",
}


def form_schema(
    files: dict[str, str], texts: dict[str, str], required: list[str]
) -> dict[str, Any]:
    """OpenAPI for a form that `Spool.receive` reads, which FastAPI cannot see."""
    properties = {
        n: {"type": "string", "format": "binary", "description": d} for n, d in files.items()
    }
    properties |= {name: {"type": "string", "description": text} for name, text in texts.items()}
    schema = {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }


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


class Spool(ExitStack):
    """This process's own upload folder. Replicas may share the parent."""

    def __init__(self, parent: Path, limits: Limits) -> None:
        super().__init__()
        self._limits = limits
        parent.mkdir(mode=0o700, exist_ok=True)
        for left_over in parent.glob("*/.lock"):
            with suppress(Timeout):
                FileLock(left_over, timeout=0).acquire().lock.release()
                shutil.rmtree(left_over.parent, ignore_errors=True)
        self.folder = Path(
            self.enter_context(
                tempfile.TemporaryDirectory(dir=parent.resolve(), ignore_cleanup_errors=True)
            )
        )
        self.enter_context(FileLock(self.folder / ".lock", thread_local=False))

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        try:
            yield folder
        except InputError as error:
            inside = re.escape(f"{folder}{os.sep}")
            raise type(error)(re.sub(rf"{inside}(?:\w+[/\\])?", "", str(error))) from None
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(shutil.rmtree, folder, True)

    async def receive(
        self, request: Request, folder: Path, files: Collection[str], texts: Collection[str]
    ) -> Upload:
        kind, options = parse_options_header(request.headers.get("content-type", ""))
        if kind != b"multipart/form-data" or not options.get(b"boundary"):
            raise HTTPException(400, "Send multipart/form-data. With curl: -F cube=@FILE")
        require_space(folder, int(request.headers.get("content-length", 0)))
        upload = Upload(folder, files, texts, self._limits.upload_files)

        def parse(chunks: list[bytes]) -> None:
            with storage_errors(Path("the upload")):
                for chunk in chunks:
                    parser.write(chunk)

        try:
            parser = MultipartParser(options[b"boundary"], upload.callbacks())
            await self.feed(request, parse)
        except FormParserError as error:
            raise HTTPException(400, f"The multipart body is malformed: {error}") from None
        finally:
            upload.close()
        if not upload.is_complete:
            raise HTTPException(400, "The multipart body is cut off. Send it again.")
        return upload

    async def feed(self, request: Request, consume: Callable[[list[bytes]], object]) -> None:
        """Hand the body to a thread, which works on one batch while the next arrives."""
        working: asyncio.Future[object] = asyncio.ensure_future(asyncio.sleep(0))
        try:
            async for batch in self._batches(request):
                await asyncio.shield(working)
                working = asyncio.ensure_future(asyncio.to_thread(consume, batch))
        finally:
            await working

    async def _batches(self, request: Request) -> AsyncIterator[list[bytes]]:
        """The body in batches of chunks, large enough to be worth a thread's while."""
        chunks = request.stream()
        batch, size = [], 0
        while True:
            with anyio.move_on_after(self._limits.stalled_upload_s) as waiting:
                chunk = await anext(chunks, b"")
            if waiting.cancelled_caught:
                raise HTTPException(408, "The upload stalled. Send it again.")
            batch.append(chunk)
            size += len(chunk)
            if size >= BATCH_BYTES or not chunk:
                yield batch
                batch, size = [], 0
            if not chunk:
                return
