"""The capture store: a folder of OME-Zarr captures that are added to and never changed."""

import math
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import DTypeLike
from pydantic import BaseModel, ConfigDict, ValidationError

from acquisition.arrays.lazy import Array, frames
from acquisition.cube import Cube, CubeInfo, Role
from acquisition.disk import require_space, storage_errors, sync
from acquisition.errors import InputError, StorageError, SweepCancelledError
from acquisition.files import own_zarr
from acquisition.sweeps.plan import Plan
from acquisition.verdict import Finding, RetakeError

State = Literal["running", "completed", "cancelled", "failed"]

COMPLETE, PARTIAL = ".ome.zarr", ".partial.ome.zarr"
ID_PATTERN = r"\d{8}T\d{9}Z-(?:white|dark|raw)-[0-9a-f]{6}"
WRITING_LOCK = ".writing"


class CaptureRecord(BaseModel):
    """What is stored about a capture beside its frames. `references` are folder names."""

    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    id: str
    role: Role
    state: State = "running"
    reason: str | None = None
    started_at: datetime
    seconds: float | None = None
    plan: Plan
    info: CubeInfo
    devices: dict[str, str]
    references: dict[str, str] = {}
    tile: str | None = None
    verdict: list[Finding] = []


def new_id(role: Role, now: datetime) -> str:
    """IDs sort by time."""
    return f"{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03d}Z-{role}-{secrets.token_hex(3)}"


class Store:
    def __init__(self, data: Path) -> None:
        self.folder = data / "captures"
        with storage_errors(self.folder):
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)

    def path(self, capture_id: str) -> Path:
        if re.fullmatch(ID_PATTERN, capture_id):
            for suffix in (COMPLETE, PARTIAL):
                if (path := self.folder / (capture_id + suffix)).is_dir():
                    return path
        raise LookupError(capture_id)

    def ids(self, role: Role | None = None) -> list[str]:
        """Newest first."""
        found = re.findall(f"^{ID_PATTERN}", "\n".join(os.listdir(self.folder)), re.M)
        return sorted({name for name in found if not role or f"-{role}-" in name}, reverse=True)

    def records(
        self, role: Role | None = None, before: str | None = None
    ) -> Iterator[CaptureRecord]:
        for capture_id in self.ids(role):
            with suppress(LookupError):
                if before is None or capture_id < before:
                    yield self.record(capture_id)

    def newest(self, role: Role) -> CaptureRecord | None:
        return next((r for r in self.records(role) if r.state == "completed"), None)

    def record(self, capture_id: str) -> CaptureRecord:
        path = self.path(capture_id)
        try:
            record = CaptureRecord(**own_zarr.our_attributes(path)["capture"])
        except (OSError, KeyError, TypeError, ValueError, ValidationError):
            raise LookupError(capture_id) from None  # Cut off before its first frame.
        if record.state == "running" and not _is_being_written(path):
            reason = "The program stopped during the sweep."
            return record.model_copy(update={"state": "failed", "reason": reason})
        return record

    def add(self, cube: Cube) -> CaptureRecord:
        """Keep a cube that was taken elsewhere."""
        require_space(self.folder, math.prod(cube.shape) * cube.data.dtype.itemsize)
        now, plan = datetime.now(UTC), Plan(wavelengths=tuple(cube.wavelengths.tolist()))
        record = CaptureRecord(
            id=new_id("raw", now), role="raw", started_at=now, plan=plan, info=cube.info, devices={}
        )
        recording = Recording(self, record, cube.shape[1:], cube.data.dtype)
        with recording.ending():
            for band, frame in enumerate(frames(cube.data, self.folder)):
                recording.write(band, frame)
            recording.end("completed")
        return recording.record

    def delete(self, capture_id: str) -> None:
        path, record = self.path(capture_id), self.record(capture_id)
        specimens = () if record.role == "raw" else self.records("raw")
        users = [r.id for r in specimens if path.name in r.references.values()]
        if users or record.state == "running":
            raise InputError(
                f"This capture is running, or is the reference of {len(users)} others. "
                "Cancel it, or delete those first."
            )
        with storage_errors(path):
            # Renamed first, so that a half-deleted capture is never listed.
            shutil.rmtree(path.rename(path.with_name(f".deleted-{path.name}")))


class Recording:
    """A capture being written. It has a .partial name until it is whole and on the disk."""

    def __init__(
        self,
        store: Store,
        record: CaptureRecord,
        frame_shape: tuple[int, int],
        dtype: DTypeLike = np.uint16,
    ) -> None:
        self.record = record
        self.path = store.folder / (record.id + PARTIAL)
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
                cancelled = isinstance(error, SweepCancelledError | KeyboardInterrupt)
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


def _is_being_written(path: Path) -> bool:
    try:
        with FileLock(path / WRITING_LOCK, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # A read-only copy has no writer.
        return False
