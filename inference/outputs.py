"""A result as a folder of files, and many cubes as a batch that can be resumed."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import tifffile

from acquisition.cube import SIMULATED_NOTICE
from acquisition.errors import HypersweepError, InputError, StorageError
from acquisition.files import source_files
from acquisition.files.geojson import outline
from acquisition.files.masks import require_replaceable, write_mask
from acquisition.files.publish import publishing
from acquisition.lazy import Array
from acquisition.threads import in_parallel
from inference import render
from inference.inputs import Opening, beside
from inference.model import Model
from inference.result import Result

SUMMARY = "summary.json"
FILES = ("mask.png", "score.tif", "color.png", "overlay.png", "regions.geojson", SUMMARY)


def write_result(result: Result, color: Array, folder: Path, **details: Any) -> None:
    """Write `FILES`. The summary goes first and comes last, so it vouches for the others."""
    _require_own(folder)
    (folder / SUMMARY).unlink(missing_ok=True)
    marks = result.simulated, result.provisional
    description = f"Tumor score; NaN is not assessed. {SIMULATED_NOTICE * result.simulated}"
    with publishing(folder / "mask.png") as mask:
        writers: list[Callable[[], object]] = [
            lambda: render.write_picture(
                render.overlay(color, result.mask), mask.with_name("overlay.png"), *marks
            ),
            lambda: render.write_picture(color, mask.with_name("color.png"), *marks),
            lambda: write_mask(result.mask, mask, *marks),
            lambda: tifffile.imwrite(
                mask.with_name("score.tif"), result.score, description=description, metadata=None
            ),
            lambda: mask.with_name("regions.geojson").write_text(
                json.dumps(outline(result.mask, result.simulated))
            ),
        ]
        in_parallel(lambda write: write(), writers)
    with publishing(folder / SUMMARY) as summary:
        summary.write_text(json.dumps(result.summary() | details, indent=2))


def _require_own(folder: Path) -> None:
    """Only an earlier result is replaced."""
    require_replaceable(folder / "mask.png")
    present = [name for name in FILES if (folder / name).exists()]
    if present and not {"mask.png", SUMMARY} & {*present}:
        raise InputError(f"{folder} holds {present[0]} already. Choose another output folder.")


@dataclass(frozen=True, eq=False)
class Outcome:
    """With neither a result nor an error, an earlier run had finished this cube."""

    cube: Path
    folder: Path
    result: Result | None = None
    error: HypersweepError | None = None


def classify_batch(
    model: Model,
    cubes: Sequence[Path],
    white: Path | None,
    dark: Path | None,
    opening: Opening,
    output: Path,
) -> Iterator[Outcome]:
    """A folder of results per cube."""
    for cube, name in _folder_names(cubes).items():
        folder = output / name
        try:
            paths = {"cube": cube, "white": beside(white, cube), "dark": beside(dark, cube)}
            yield Outcome(cube, folder, _classify(model, paths, opening, folder))
        except StorageError:
            raise
        except HypersweepError as error:
            yield Outcome(cube, folder, error=error)


def _classify(model: Model, paths: dict[str, Any], opening: Opening, folder: Path) -> Result | None:
    opened = opening.open(**paths)
    given = {**opened.cube.references, **{role: path for role, path in paths.items() if path}}
    hashes = in_parallel(_content_hash, given.values())
    details = {
        "inputs": {
            role: {"name": path.name, "sha256": digest}
            for (role, path), digest in zip(given.items(), hashes, strict=True)
        },
        "reading": {
            "wavelengths": opened.cube.wavelengths.tolist(),
            **{name: getattr(opening, name) for name in ("axes", "variable", "line_scan")},
        },
    }
    if all((folder / name).exists() for name in FILES):
        earlier = json.loads((folder / SUMMARY).read_text())
        if all(
            earlier.get(key) == value
            for key, value in (details | {"model": model.identity}).items()
        ):
            return None
    for path in given.values():
        if (
            folder.resolve() in (path.resolve(), path.resolve().parent)
            and not (folder / SUMMARY).exists()
        ):
            raise InputError(f"{folder} holds the input files. Choose another output folder.")
    result = model.classify(*opened, line_scan=opening.line_scan)
    write_result(result, render.color(*opened, opening.line_scan), folder, **details)
    return result


def _content_hash(path: Path) -> str:
    """SHA-256 of a file; for a cube in several files, of their hashes in a row."""
    digests = [
        _file_hash(file, (stat := file.stat()).st_mtime_ns, stat.st_size)
        for file in source_files(path)
    ]
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )


@lru_cache(4096)
def _file_hash(path: Path, modified_ns: int, size: int) -> str:
    """Cached, as a batch usually shares its references."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _folder_names(cubes: Sequence[Path]) -> dict[Path, Path]:
    """Paths below the cubes' common folder, so that 01/raw and 02/raw stay apart."""
    full = {cube: cube.absolute() for cube in cubes}
    common = os.path.commonpath([path.parent for path in full.values()])
    names = {cube: path.relative_to(common) for cube, path in full.items()}
    short = {cube: name.with_name(name.stem.removesuffix(".ome")) for cube, name in names.items()}
    return short if len(set(short.values())) == len(short) else names
