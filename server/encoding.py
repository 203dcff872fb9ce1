"""Masks, pictures and cubes as response bodies."""

import base64
import io
import queue
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import IO, Annotated, Any

import anyio
import numpy as np
from fastapi import Depends, Header, Query, Response
from fastapi.responses import JSONResponse, StreamingResponse
from PIL import Image

from acquisition.annotations.masks import png_text, write_mask
from acquisition.annotations.outlines import outline
from acquisition.arrays.lazy import Array
from inference.results import pictures
from inference.results.result import Result
from server.schemas import Classified, MaskFormat, RunLengths

MEDIA_TYPES: dict[MaskFormat, str] = {
    "png": "image/png",
    "npy": "application/x-npy",
    "geojson": "application/geo+json",
    "rle": "application/json",
}
PIECE_BYTES = 2**20


def produces(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {} for media_type in media_types}}}


MASK_RESPONSES = produces(*MEDIA_TYPES.values())


def _wanted_format(
    wanted: Annotated[MaskFormat | None, Query(alias="format", description="Or use Accept")] = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> MaskFormat | None:
    accepted = {accept.index(kind): name for name, kind in MEDIA_TYPES.items() if kind in accept}
    return wanted or (accepted[min(accepted)] if accepted else None)


WantedFormat = Annotated[MaskFormat | None, Depends(_wanted_format)]


def marks(simulated: bool, provisional: bool = False) -> dict[str, str]:
    return {
        "Hypersweep-Simulated": str(simulated).lower(),
        "Hypersweep-Provisional": str(provisional).lower(),
    }


def run_lengths(mask: Array, simulated: bool, provisional: bool) -> RunLengths:
    flat = mask.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return RunLengths(
        shape=mask.shape,
        values=flat[starts].tolist(),
        lengths=np.diff(starts, append=flat.size).tolist(),
        simulated=simulated,
        provisional=provisional,
    )


def mask_response(
    mask: Array, wanted: MaskFormat | None, simulated: bool, provisional: bool = False
) -> Response:
    headers, content = marks(simulated, provisional), io.BytesIO()
    if wanted == "geojson":
        body = outline(mask, simulated) | {"simulated": simulated, "provisional": provisional}
        return JSONResponse(body, headers=headers, media_type=MEDIA_TYPES[wanted])
    if wanted == "rle":
        content.write(run_lengths(mask, simulated, provisional).model_dump_json().encode())
    elif wanted == "npy":
        np.save(content, mask)
    else:
        write_mask(mask, content, simulated, provisional)
    return Response(content.getvalue(), headers=headers, media_type=MEDIA_TYPES[wanted or "png"])


def result_response(result: Result, wanted: MaskFormat | None) -> Response:
    """The summary with its mask in run lengths, unless the mask alone is wanted."""
    if wanted not in (None, "rle"):
        return mask_response(result.mask, wanted, result.simulated, result.provisional)
    runs = run_lengths(result.mask, result.simulated, result.provisional)
    body = Classified(**result.summary(), mask=runs).model_dump_json()
    return Response(
        body, headers=marks(result.simulated, result.provisional), media_type="application/json"
    )


def picture_response(picture: Array, simulated: bool) -> Response:
    return Response(
        pictures.as_png(picture, simulated), headers=marks(simulated), media_type="image/png"
    )


def png(image: Image.Image, simulated: bool, provisional: bool = False) -> bytes:
    image.save(
        content := io.BytesIO(), "PNG", pnginfo=png_text(simulated, provisional), compress_level=1
    )
    return content.getvalue()


def as_text(content: bytes) -> str:
    return base64.b64encode(content).decode()


class _Pipe(io.RawIOBase):
    """A file that a thread writes and a response reads, a few pieces at a time."""

    def __init__(self) -> None:
        self.pieces: queue.Queue[bytes | Exception | None] = queue.Queue(8)
        self.abandoned = threading.Event()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        for start in range(0, len(view), PIECE_BYTES):
            self.put(bytes(view[start : start + PIECE_BYTES]))
        return len(view)

    def put(self, piece: bytes | Exception | None) -> None:
        while not self.abandoned.is_set():
            with suppress(queue.Full):
                return self.pieces.put(piece, timeout=0.1)
        raise BrokenPipeError


class Download(StreamingResponse):
    """Streams whatever `write` writes, without holding it in memory or on disk."""

    def __init__(self, write: Callable[[IO[bytes]], None], name: str, simulated: bool) -> None:
        self._pipe, self._write = _Pipe(), write
        filename = "SIMULATED-" * simulated + name
        headers = marks(simulated) | {"Content-Disposition": f'attachment; filename="{filename}"'}
        super().__init__(self._pieces(), headers=headers, media_type="application/octet-stream")

    async def __call__(self, *asgi: Any) -> None:
        threading.Thread(target=self._produce, name="download", daemon=True).start()
        try:
            await super().__call__(*asgi)
        finally:
            self._pipe.abandoned.set()

    def _produce(self) -> None:
        outcome = None
        try:
            # Each piece costs a hop between threads, and zipfile writes 8 kB at a time.
            with io.BufferedWriter(self._pipe, PIECE_BYTES) as file:
                self._write(file)
        except Exception as error:
            outcome = error
        with suppress(BrokenPipeError):
            self._pipe.put(outcome)

    async def _pieces(self) -> AsyncIterator[bytes]:
        while (piece := await anyio.to_thread.run_sync(self._pipe.pieces.get)) is not None:
            if isinstance(piece, Exception):
                raise piece  # Breaks the connection, so that a cut-off file is not taken as whole.
            yield piece
