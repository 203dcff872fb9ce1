"""Sweeps as jobs. One thread owns the rig, whatever happens to the connections."""

import hashlib
import logging
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from acquisition.arrays.lazy import Array
from acquisition.disk import publishing
from acquisition.errors import HypersweepError, InputError, RigBusyError, SweepCancelledError
from acquisition.rig.rig import Rig
from acquisition.sweeps import preparation
from inference.models.model import Model
from inference.stream import Stream
from server.errors import ConflictError, not_found
from server.schemas.jobs import NewSweep, Sweep
from server.workspace.archive import Archive
from server.workspace.library import Library

LIVE_VIEW_LINGER_S = 2.0
log = logging.getLogger("hypersweep")


class SweepJob:
    """`status` is replaced whole, so readers need no lock."""

    def __init__(self, status: Sweep) -> None:
        self.status = status
        self.cancel = threading.Event()
        self.stream: Stream | None = None
        # How many bands have arrived, the last one's wavelength, and its frame.
        self.latest: tuple[int, float, Array] | None = None

    def update(self, **changes: Any) -> None:
        self.status = self.status.model_copy(update=changes)

    def progress(self, task: str, done: int, total: int) -> None:
        self.update(task=task, done=done, total=total)

    def on_frame(self, nm: float, pixels: Array) -> None:
        if self.stream:
            self.stream.push(nm, pixels)
        self.latest = (self.latest[0] + 1 if self.latest else 1, nm, pixels)


class Sweeps:
    def __init__(self, folder: Path, rig: Rig | None, archive: Archive, library: Library) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder, self._rig, self._archive, self._library = folder, rig, archive, library
        self._bench = ThreadPoolExecutor(1, "rig")
        self._starting = threading.Lock()
        self._lingering: threading.Timer | None = None
        self.running: SweepJob | None = None
        self._jobs: dict[str, SweepJob] = {}
        for path in sorted(folder.glob("*.json")):
            try:
                job = SweepJob(Sweep.model_validate_json(path.read_bytes()))
            except ValidationError:
                log.warning("%s is damaged, and is left out. Its capture is not affected.", path)
                continue
            if job.status.state == "running":
                job.update(state="failed", reason="The service stopped during the sweep.")
            self._jobs[job.status.id] = job

    @property
    def rig(self) -> Rig:
        if self._rig is None:
            raise ConflictError("This service has no rig. Start it with --rig.")
        return self._rig

    def get(self, sweep_id: str) -> SweepJob:
        if sweep_id not in self._jobs:
            raise not_found("sweep")
        return self._jobs[sweep_id]

    def newest_first(self) -> list[Sweep]:
        return [job.status for job in list(self._jobs.values())[::-1]]

    def start(self, request: NewSweep, idempotency_key: str | None) -> SweepJob:
        """Refuses at once what can be known to fail; the rest is the job's to report."""
        key = idempotency_key and hashlib.sha256(idempotency_key.encode()).hexdigest()
        with self._starting:
            for job in self._jobs.values():
                if key and job.status.idempotency_hash == key:
                    if job.status.request != request:
                        raise InputError("This Idempotency-Key was used for another request.")
                    return job
            self._require_idle()
            model = None
            if request.classify and (request.model_id or self._library.active):
                model = self._library.get(request.model_id)
            sweep = self.rig.prepare(request, model)
            model = model if sweep.rules.is_classified else None
            if model:
                model.check_sweep(sweep.plan.wavelengths, sweep.info)
            now = datetime.now(UTC)
            status = Sweep(
                id=f"{now:%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}",
                simulated=self.rig.simulated,
                request=request,
                created_at=now,
                estimated_seconds=sweep.seconds,
                idempotency_hash=key or None,
            )
            self._save(status)
            self.running = self._jobs[status.id] = job = SweepJob(status)
            self._bench.submit(self._run, job, sweep, model)
            return job

    def forget(self, capture_id: str) -> None:
        """A sweep's record names its subject and holds the findings."""
        with self._starting:
            for status in self.newest_first():
                if status.capture_id == capture_id and status.state != "running":
                    (self._folder / f"{status.id}.json").unlink(missing_ok=True)
                    del self._jobs[status.id]

    def preview(self, nm: float, exposure_ms: float | None) -> tuple[Array, float]:
        with self._starting:
            self._require_idle()
            taking = self._bench.submit(self.rig.preview, nm, exposure_ms, True)
            if self._lingering:
                self._lingering.cancel()
            self._lingering = threading.Timer(LIVE_VIEW_LINGER_S, self._rest)
            self._lingering.start()
        return taking.result()

    def close(self) -> None:
        if self._lingering:
            self._lingering.cancel()
        if job := self.running:
            job.cancel.set()
        self._bench.shutdown()

    def _rest(self) -> None:
        with suppress(RuntimeError):  # The service is stopping, and closes the shutter itself.
            self._bench.submit(self.rig.rest)

    def _require_idle(self) -> None:
        if job := self.running:
            raise RigBusyError(f"Sweep {job.status.id} is running. Wait for it, or cancel it.")

    def _run(self, job: SweepJob, sweep: preparation.PreparedSweep, model: Model | None) -> None:
        def on_start(capture_id: str) -> None:
            job.update(capture_id=capture_id)
            self._save(job.status)

        ending: dict[str, Any] = {"state": "completed"}
        try:
            if model:
                model = self._archive.adapt(model, job.status.request.normal)
                job.stream = self.rig.open_stream(sweep, model)
            captured = self.rig.run(sweep, job.on_frame, job.progress, job.cancel, on_start)
            ending["verdict"] = captured.record.verdict
            if job.stream:
                job.progress("Classifying", 0, 1)
                ending["result"] = self._archive.add_result(captured.record.id, job.stream.finish())
        except SweepCancelledError as error:
            ending |= {"state": "cancelled", "reason": str(error)}
        except Exception as error:
            if not isinstance(error, HypersweepError):
                log.exception("Sweep %s failed unexpectedly", job.status.id)
            ending = (
                {"verdict": getattr(error, "verdict", [])}
                | ending
                | {"state": "failed", "reason": str(error)}
            )
        status = job.status.model_copy(update=ending | {"task": "Finished"})
        with suppress(HypersweepError):  # On a full disk it shows as cut off after a restart.
            self._save(status)
        with self._starting:
            job.status, job.stream, job.latest, self.running = status, None, None, None

    def _save(self, status: Sweep) -> None:
        with publishing(self._folder / f"{status.id}.json") as draft:
            draft.write_text(status.model_dump_json(), "utf-8")
