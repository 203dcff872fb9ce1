"""A result as a folder of files."""

import hashlib
import io
import json
from functools import partial
from pathlib import Path
from typing import Any

from acquisition.annotations.masks import require_replaceable
from acquisition.arrays.threads import in_parallel
from acquisition.disk import publishing
from acquisition.errors import InputError
from inference.results.layers import LAYER_FILES, LAYERS, MASK_FILE, OUTLINES_FILE, Layers
from inference.results.result import Result
from inference.results.summary import Summary
from inference.specimen import Specimen

SUMMARY, MASK, OUTLINES = "summary.json", MASK_FILE.name, OUTLINES_FILE.name
STORED = {name: entry for name, entry in LAYER_FILES.items() if entry[1].is_stored}
FILES = (*STORED, SUMMARY)


def write_result(result: Result, specimen: Specimen, folder: Path, **details: Any) -> None:
    """Write `FILES`. The summary goes first and comes last, so it vouches for the others."""
    _require_replaceable(folder)
    layers = result.layers_with(specimen)
    # Made before anything is replaced, and once, though several files draw on them.
    layers.make(layer for layer, _ in STORED.values() if not LAYERS[layer].derive)
    (folder / SUMMARY).unlink(missing_ok=True)
    with publishing(folder / MASK) as draft:

        def write(name: str) -> None:
            layer, kind = STORED[name]
            with draft.with_name(name).open("wb") as file:
                kind.write(layers[layer], layers, file)

        # The last layers are pictures, which take longest.
        in_parallel(write, reversed(STORED))
    details["outlines_sha256"] = _outlines_hash(folder)
    with publishing(folder / SUMMARY) as summary:
        summary.write_text(json.dumps(result.summary() | details, indent=2))


def stored_layers(folder: Path, summary: Summary) -> Layers:
    sources = {
        layer: partial(kind.read, folder / name)
        for name, (layer, kind) in STORED.items()
        if kind.read
    }
    return Layers(
        sources, summary.threshold, summary.simulated, summary.provisional, summary.verdict
    )


def file_content(folder: Path, summary: Summary, name: str) -> bytes:
    """Of one of `LAYER_FILES`."""
    if name in STORED:
        if not (folder / name).exists():
            raise InputError(f"This result has no {name}. Classify its capture again.")
        return (folder / name).read_bytes()
    (layer, kind), layers = LAYER_FILES[name], stored_layers(folder, summary)
    kind.write(layers[layer], layers, content := io.BytesIO())
    return content.getvalue()


def earlier_summary(folder: Path) -> dict[str, Any]:
    """Empty if there is none of ours."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        return {}
    return summary if isinstance(summary, dict) and "not_assessed_share" in summary else {}


def _require_replaceable(folder: Path) -> None:
    """Only an earlier result is replaced, and only if nobody has corrected it."""
    require_replaceable(folder / MASK)
    summary, present = earlier_summary(folder), [n for n in FILES if (folder / n).exists()]
    was_cut_off = MASK in present and SUMMARY not in present
    if present and not (summary or was_cut_off):
        raise InputError(f"{folder} holds {present[0]} already. Choose another output folder.")
    if OUTLINES in present and summary.get("outlines_sha256") not in (None, _outlines_hash(folder)):
        raise InputError(f"{folder / OUTLINES} was edited. Move it, or choose another folder.")


def _outlines_hash(folder: Path) -> str:
    return hashlib.sha256((folder / OUTLINES).read_bytes()).hexdigest()
