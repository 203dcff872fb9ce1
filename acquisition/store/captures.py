"""The capture store: a folder of OME-Zarr captures that are added to and never changed."""

import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from acquisition.arrays.lazy import frames
from acquisition.cube import Cube, Role
from acquisition.disk import naming, publishing, require_space, storage_errors, sync
from acquisition.errors import InputError
from acquisition.files import own_zarr
from acquisition.store.record import ID_PATTERN, CaptureRecord, PlanRecord, new_id
from acquisition.store.recording import COMPLETE, PARTIAL, Recording, is_being_written

RETIRED_WHITES = "retired-whites.txt"


class Store:
    def __init__(self, data: Path) -> None:
        self.folder, self._retired = data / "captures", data / RETIRED_WHITES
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
        if record.state == "running" and not is_being_written(path):
            reason = "The program stopped during the sweep."
            return record.model_copy(update={"state": "failed", "reason": reason})
        return record

    def retire_whites(self) -> None:
        """All that there are, so that no older one stands in. It outlasts deleting any capture."""
        with publishing(self._retired) as draft:
            draft.write_text("".join(f"{white}\n" for white in self.ids("white")))
            sync(draft)

    def is_retired(self, capture_id: str) -> bool:
        with naming(self._retired):
            return self._retired.exists() and capture_id in self._retired.read_text().split()

    def add(self, cube: Cube) -> CaptureRecord:
        """Keep a cube that was taken elsewhere."""
        require_space(self.folder, math.prod(cube.shape) * cube.data.dtype.itemsize)
        now, plan = datetime.now(UTC), PlanRecord(wavelengths=tuple(cube.wavelengths.tolist()))
        info = cube.info.model_copy(update={"verdict": ()})  # A capture has it in its record.
        record = CaptureRecord(
            id=new_id("raw", now), role="raw", started_at=now, plan=plan, info=info, devices={}
        )
        recording = Recording(self.folder, record, cube.shape[1:], cube.data.dtype)
        with recording.ending():
            for band, frame in enumerate(frames(cube.data, self.folder)):
                recording.write(band, frame)
            recording.end("completed", verdict=list(cube.info.verdict))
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
