"""A result as a folder of files."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tifffile

from acquisition.annotations.masks import require_replaceable, write_mask
from acquisition.annotations.outlines import outline
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import in_parallel
from acquisition.cube import SIMULATED_NOTICE
from acquisition.disk import publishing
from acquisition.errors import InputError
from inference.results import pictures
from inference.results.result import Result

SUMMARY, OUTLINES = "summary.json", "regions.geojson"
FILES = ("mask.png", "score.tif", "color.png", "overlay.png", OUTLINES, SUMMARY)


def write_result(result: Result, color: Array, folder: Path, **details: Any) -> None:
    """Write `FILES`. The summary goes first and comes last, so it vouches for the others."""
    _require_replaceable(folder)
    (folder / SUMMARY).unlink(missing_ok=True)
    marks = result.simulated, result.provisional
    description = f"Tumor score; NaN is not assessed. {SIMULATED_NOTICE * result.simulated}"
    with publishing(folder / "mask.png") as mask:

        def write_picture(name: str, picture: Array) -> None:
            mask.with_name(name).write_bytes(pictures.as_png(picture, *marks))

        writers: list[Callable[[], object]] = [
            lambda: write_picture("overlay.png", pictures.overlay(color, result.mask)),
            lambda: write_picture("color.png", color),
            lambda: write_mask(result.mask, mask, *marks),
            lambda: tifffile.imwrite(
                mask.with_name("score.tif"), result.score, description=description, metadata=None
            ),
            lambda: mask.with_name(OUTLINES).write_text(
                json.dumps(outline(result.mask, result.simulated))
            ),
        ]
        in_parallel(lambda write: write(), writers)
    details["outlines_sha256"] = _outlines_hash(folder)
    with publishing(folder / SUMMARY) as summary:
        summary.write_text(json.dumps(result.summary() | details, indent=2))


def earlier_summary(folder: Path) -> dict[str, Any]:
    """Empty if there is none of ours."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        return {}
    return summary if isinstance(summary, dict) and "not_assessed_share" in summary else {}


def _require_replaceable(folder: Path) -> None:
    """Only an earlier result is replaced, and only if nobody has corrected it."""
    require_replaceable(folder / "mask.png")
    summary, present = earlier_summary(folder), [n for n in FILES if (folder / n).exists()]
    was_cut_off = "mask.png" in present and SUMMARY not in present
    if present and not (summary or was_cut_off):
        raise InputError(f"{folder} holds {present[0]} already. Choose another output folder.")
    if OUTLINES in present and summary.get("outlines_sha256") not in (None, _outlines_hash(folder)):
        raise InputError(f"{folder / OUTLINES} was edited. Move it, or choose another folder.")


def _outlines_hash(folder: Path) -> str:
    return hashlib.sha256((folder / OUTLINES).read_bytes()).hexdigest()
