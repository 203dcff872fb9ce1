"""Writing one capture, so that it is either whole or known to be broken."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import DTypeLike

from acquisition.arrays.lazy import Array
from acquisition.disk import storage_errors, sync
from acquisition.errors import CancelledError, StorageError
from acquisition.files import own_zarr
from acquisition.store.record import CaptureRecord, State
from acquisition.verdict import Finding, RetakeError

COMPLETE, PARTIAL = ".ome.zarr", ".partial.ome.zarr"
WRITING_LOCK = ".writing"


class Recording:
    """A capture being written. It has a .partial name until it is whole and on the disk."""

    def __init__(
        self,
        folder: Path,
        record: CaptureRecord,
        frame_shape: tuple[int, int],
        dtype: DTypeLike = np.uint16,
    ) -> None:
        self.record = record
        self.path = folder / (record.id + PARTIAL)
        self._lock = FileLock(self.path / WRITING_LOCK, thread_local=False)
        with storage_errors(self.path):
            self.path.mkdir()
            self._lock.acquire()
            self._writer = own_zarr.FrameWriter(
                self.path,
                np.sort(record.plan.wavelengths),
                frame_shape,
                np.dtype(dtype),
                record.info,
                record.model_dump(mode="json"),
            )

    def write(self, band: int, pixels: Array, **notes: Any) -> None:
        with storage_errors(self.path):
            self._writer.write(band, pixels, durable=True, **notes)

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Write down why a capture did not complete."""
        try:
            yield
        except BaseException as error:
            if self.record.state != "completed":
                cancelled = isinstance(error, CancelledError | KeyboardInterrupt)
                verdict = error.verdict if isinstance(error, RetakeError) else None
                with suppress(StorageError):  # A full disk may not even take the reason.
                    reason = str(error) or "The sweep was interrupted."
                    self.end("cancelled" if cancelled else "failed", reason, verdict)
            error.add_note(f"The frames that were taken are kept in {self.path}")
            raise

    def end(
        self, state: State, reason: str | None = None, verdict: list[Finding] | None = None
    ) -> None:
        seconds = (datetime.now(UTC) - self.record.started_at).total_seconds()
        ended = self.record.model_copy(
            update={"state": state, "reason": reason, "verdict": verdict or [], "seconds": seconds}
        )
        with storage_errors(self.path):
            try:
                self._writer.finish(state == "completed", ended.model_dump(mode="json"))
                self.record = ended
            finally:
                self._lock.release()
            (self.path / WRITING_LOCK).unlink(missing_ok=True)
            if state == "completed":
                self.path = self.path.rename(self.path.with_name(self.record.id + COMPLETE))
                sync(self.path.parent)


def is_being_written(path: Path) -> bool:
    try:
        with FileLock(path / WRITING_LOCK, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # A read-only copy has no writer.
        return False
