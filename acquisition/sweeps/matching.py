"""Finding the stored white and dark that belong to a sweep, or saying why none does."""

import hashlib
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from acquisition.cube import CubeInfo, Role, Wavelengths, find_bands
from acquisition.disk import naming
from acquisition.errors import BadReferenceError, InputError, name_bands
from acquisition.store.captures import CaptureRecord, Store


def find_reference(
    store: Store, role: Role, wavelengths: Wavelengths, info: CubeInfo, hours: float
) -> CaptureRecord:
    """The newest that is fresh, covers the sweep, and has its settings and any exposures."""
    problems = []
    for record in store.records(role):
        if record.state == "completed":
            if age(record) > timedelta(hours=hours):
                taken = age(record).total_seconds() / 3600
                problems.append(f"is stale: {taken:.3g} hours old, and the limit is {hours:g}")
                break
            if not (problem := _mismatch(record, wavelengths, info)):
                return record
            problems.append(problem)
    cause = (
        f"The newest {role} reference {problems[0]}"
        if problems
        else f"There is no {role} reference"
    )
    order = "a white and then a dark" if role == "white" else "a dark"
    raise BadReferenceError(f"{cause}. Capture {order} with these settings.")


def age(record: CaptureRecord) -> timedelta:
    # A clock that was set back must not keep a reference fresh.
    return abs(datetime.now(UTC) - record.started_at)


def for_sweep(record: CaptureRecord, wavelengths: Wavelengths) -> CubeInfo:
    """A reference's per-band details at these wavelengths."""
    return record.info.for_bands(find_bands(np.sort(record.plan.wavelengths), wavelengths))


def read_tile(path: Path, wavelengths: Wavelengths) -> tuple[tuple[float, ...], str]:
    """A tile's certified reflectance at these wavelengths, and its identity.

    The file has a wavelength in nm and a reflectance (a fraction or percent) on each line.
    """
    with naming(path):
        text = path.read_text("utf-8-sig", "replace")
        rows = []
        for line in text.splitlines():
            if re.match(r'\s*"?\d', line):
                if re.search(r"\d\"?[;\t ]+\"?\d", line):  # There a comma is a decimal comma.
                    line = line.replace(",", ".")
                rows.append([float(number) for number in re.findall(r"\d+(?:\.\d+)?", line)])
        if not rows or any(len(row) != 2 for row in rows):
            raise InputError("Each line must hold a wavelength in nm and a reflectance.")
        nm, values = np.array(sorted(rows)).T
        values = values / 100 if values.max() > 1.5 else values
        if outside := [w for w in wavelengths if not nm[0] <= w <= nm[-1]]:
            raise InputError(f"The tile's curve does not cover {name_bands(outside)}.")
        if not (0 < values.min() <= values.max() <= 1.5):
            raise InputError("The tile's reflectance must be above 0, and at most 1 or 100 %.")
    identity = f"{path.name} sha256:{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return tuple(np.interp(wavelengths, nm, values).tolist()), identity


def _mismatch(record: CaptureRecord, wavelengths: Wavelengths, info: CubeInfo) -> str | None:
    theirs = record.info
    for name in {*info.settings, *theirs.settings}:
        if theirs.settings.get(name) != info.settings.get(name):
            return f"has {name} {theirs.settings.get(name)}, not {info.settings.get(name)}"
    lacking = find_bands(np.sort(record.plan.wavelengths), wavelengths) < 0
    if lacking.any():
        return f"lacks {name_bands(wavelengths[lacking])}"
    if theirs.region and info.region and not theirs.region.contains(info.region):
        return f"covers only the region {tuple(theirs.region)}"
    if info.exposure_ms and for_sweep(record, wavelengths).exposure_ms != info.exposure_ms:
        return "was taken with other exposures"
    return None
