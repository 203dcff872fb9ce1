"""Large files, sent as they are made."""

import io
import queue
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import IO, Any

import anyio
from fastapi.responses import StreamingResponse

from server.http.responses import marks

PIECE_BYTES = 2**20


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
