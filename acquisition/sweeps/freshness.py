"""Whether a reference is still fresh."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from acquisition.cube import Role
from acquisition.store.captures import Store
from acquisition.store.record import CaptureRecord
from acquisition.sweeps.settings import SweepSettings


@dataclass(frozen=True)
class NewestReference:
    """`problem` says why it is not fresh, as the end of a sentence about it."""

    record: CaptureRecord
    age: timedelta
    problem: str | None

    @property
    def why_not_fresh(self) -> str | None:
        return self.problem and f"The newest {self.record.role} reference {self.problem}."


def age(record: CaptureRecord) -> timedelta:
    # A clock that was set back must not keep a reference fresh.
    return abs(datetime.now(UTC) - record.started_at)


def why_expired(store: Store, record: CaptureRecord, settings: SweepSettings) -> str | None:
    """Why neither this reference nor any older one may be used."""
    hours = settings.reference_hours
    if (taken := age(record) / timedelta(hours=1)) > hours:
        return f"is stale: {taken:.3g} hours old, and the limit is {hours:g}"
    if store.is_retired(record.id):
        return "is retired: the lamp drifted during a later sweep"
    if record.role == "white" and record.info.witness != settings.witness:
        return "was taken before the rig file's witness was changed"
    return None


def newest_references(store: Store, settings: SweepSettings) -> dict[Role, NewestReference]:
    """The newest white and dark, as far as there are any."""
    white, dark = store.newest("white"), store.newest("dark")
    newest = {}
    for record in filter(None, (white, dark)):
        problem = why_expired(store, record, settings)
        # A new white brings new exposures, which an older dark does not match.
        if white and record.info.exposure_ms != white.info.exposure_ms:
            problem = problem or "was taken with other exposures than the newest white"
        newest[record.role] = NewestReference(record, age(record), problem)
    return newest
