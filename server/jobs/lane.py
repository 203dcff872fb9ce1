"""Jobs of one kind, run in turn by one thread and recorded in one folder."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic

from pydantic import ValidationError

from acquisition.disk import publishing
from acquisition.errors import CancelledError, HypersweepError
from server.errors import not_found
from server.jobs.job import Job, Status

# Does the job, and returns what its status gains by completing.
Work = Callable[[Job[Status]], dict[str, Any]]

log = logging.getLogger("hypersweep")


class Lane(Generic[Status]):
    """A job goes on whatever happens to the connection that started it."""

    def __init__(self, folder: Path, kind: type[Status]) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder, self.noun = folder, kind.__name__.lower()
        self.thread = ThreadPoolExecutor(1, self.noun)
        self._lock = threading.Lock()
        self._jobs: dict[str, Job[Status]] = {}
        self._unfinished: dict[Job[Status], Future[None]] = {}
        for path in sorted(folder.glob("*.json")):
            try:
                job = Job(kind.model_validate_json(path.read_bytes()))
            except ValidationError:
                log.warning("%s is damaged, and is left out. What it made is not affected.", path)
                continue
            if not job.status.has_ended:
                job.update(state="failed", reason=f"The service stopped during the {self.noun}.")
            self._jobs[job.status.id] = job

    def get(self, job_id: str) -> Job[Status]:
        if (job := self._jobs.get(job_id)) is None:
            raise not_found(self.noun)
        return job

    def newest_first(self) -> list[Status]:
        return [job.status for job in list(self._jobs.values())[::-1]]

    def unfinished(self) -> list[Job[Status]]:
        """The running job, then those that wait for it."""
        with self._lock:
            return list(self._unfinished)

    def submit(self, status: Status, work: Work[Status]) -> Job[Status]:
        self.save(status)
        with self._lock:
            self._jobs[status.id] = job = Job(status)
            self._unfinished[job] = self.thread.submit(self._run, job, work)
        return job

    def cancel(self, job: Job[Status]) -> None:
        """A waiting job ends here. A running one ends when its work notices."""
        job.cancel.set()
        with self._lock:
            future = self._unfinished.get(job)
            was_waiting = future and not future.cancelled() and future.cancel()
        if was_waiting:
            self._end(job, state="cancelled", reason="It was cancelled before it began.")

    def save(self, status: Status) -> None:
        with publishing(self._folder / f"{status.id}.json") as draft:
            draft.write_text(status.model_dump_json(), "utf-8")

    def remove(self, job_id: str) -> None:
        (self._folder / f"{job_id}.json").unlink(missing_ok=True)
        self._jobs.pop(job_id, None)

    def close(self) -> None:
        # From the back, so that no waiting job gets its turn.
        for job in reversed(self.unfinished()):
            self.cancel(job)
        self.thread.shutdown()

    def _run(self, job: Job[Status], work: Work[Status]) -> None:
        job.update(state="running", task="Starting")
        try:
            ending = {"state": "completed", **work(job)}
        except CancelledError as error:
            ending = {"state": "cancelled", "reason": str(error)}
        except Exception as error:
            if not isinstance(error, HypersweepError):
                log.exception("The %s %s failed unexpectedly", self.noun, job.status.id)
            ending = {"state": "failed", "reason": str(error)}
        self._end(job, **ending)

    def _end(self, job: Job[Status], **ending: Any) -> None:
        """Whoever sees the end finds it stored, and the lane free."""
        status = job.status.model_copy(update=ending | {"task": "Finished"})
        with suppress(HypersweepError):  # On a full disk it shows as cut off after a restart.
            self.save(status)
        with self._lock:
            del self._unfinished[job]
            job.status = status
