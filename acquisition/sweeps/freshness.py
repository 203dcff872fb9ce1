"""Whether a reference is still fresh."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from acquisition.cube import Role
from acquisition.store.captures import Store
from acquisition.store.record import CaptureRecord


@dataclass(frozen=True)
class NewestReference:
    record: CaptureRecord
    age: timedelta
    is_fresh: bool


def age(record: CaptureRecord) -> timedelta:
    # A clock that was set back must not keep a reference fresh.
    return abs(datetime.now(UTC) - record.started_at)


def is_stale(record: CaptureRecord, hours: float) -> bool:
    return age(record) > timedelta(hours=hours)


def newest_references(store: Store, hours: float) -> dict[Role, NewestReference]:
    """The newest white and dark, as far as there are any."""
    white, dark = store.newest("white"), store.newest("dark")
    newest = {}
    for record in filter(None, (white, dark)):
        # A new white brings new exposures, which an older dark does not match.
        fits_white = white is None or record.info.exposure_ms == white.info.exposure_ms
        is_fresh = fits_white and not is_stale(record, hours)
        newest[record.role] = NewestReference(record, age(record), is_fresh)
    return newest
