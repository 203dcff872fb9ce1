"""Outlines drawn on captures, and the cohort that they make."""

import json
import threading
from collections.abc import Sequence
from pathlib import Path

from acquisition.annotations.classes import NORMAL, TUMOR
from acquisition.annotations.outlines import collection, read_outlines
from acquisition.cube import SIMULATED_NOTICE, Cube
from acquisition.disk import naming, publishing
from acquisition.errors import InputError
from acquisition.store.captures import Store
from acquisition.tables import to_csv
from inference.cohorts.cohort_csv import read_rows
from server.errors import ConflictError
from server.schemas.captures import Labels, Outline

Row = dict[str, str]
COHORT = "labelled-cohort.csv"
NO_LABELS = "No capture has labels yet. Draw and save some first."


class Labelling:
    """Users correct and extend the cohort file, so a change touches only its own row there."""

    def __init__(self, data: Path, store: Store) -> None:
        self._data, self._store = data, store
        (data / "labels").mkdir(mode=0o700, exist_ok=True)
        self._writing = threading.Lock()

    def has(self, capture_id: str) -> bool:
        return (self._data / _mask(capture_id)).exists()

    def get(self, capture_id: str) -> Labels:
        path = self._data / _mask(capture_id)
        features = json.loads(path.read_text())["features"] if path.exists() else []
        return Labels(
            outlines=[
                Outline(
                    label=feature["properties"]["classification"]["name"].lower(),
                    points=feature["geometry"]["coordinates"][0][:-1],
                )
                for feature in features
            ]
        )

    def set(self, capture_id: str, cube: Cube, labels: Labels) -> None:
        if not labels.outlines:
            self.remove(capture_id)
            return
        if not (cube.info.subject or "").strip():
            raise InputError(
                "This capture has no subject ID, so it cannot join a cohort: validation must know "
                "which specimens share a patient. Capture or import it with one."
            )
        text = as_geojson(labels.outlines, cube.simulated)
        list(read_outlines(text, cube.shape[1:]))  # Refuses what training would.
        with self._writing:
            with publishing(self._data / _mask(capture_id)) as draft:
                draft.write_text(text)
            rows = self._listed()
            is_listed = any(row["mask"] == _mask(capture_id) for row in rows)
            self._write(rows if is_listed else [*rows, self._row(capture_id)])

    def remove(self, capture_id: str) -> None:
        with self._writing:
            if self.has(capture_id):
                (self._data / _mask(capture_id)).unlink()
                self._write([row for row in self._listed() if row["mask"] != _mask(capture_id)])

    def cohort(self) -> list[Row]:
        """A row per labelled capture, with the patient and group that the cohort file gives it."""
        listed, rows = {row["mask"]: row for row in self._listed()}, self._every_row()
        return [
            row | {column: listed[row["mask"]][column] for column in ("patient", "group")}
            for row in rows
            if row["mask"] in listed
        ]

    def cohort_file(self) -> Path:
        """The cohort file, with the user's own rows. One that was deleted is written again."""
        with self._writing:
            self.require_labels()
            if not self._has_cohort_file():
                self._write(self._every_row())
        return self._data / COHORT

    def require_labels(self) -> None:
        if not self._listed():
            raise ConflictError(NO_LABELS)

    def _has_cohort_file(self) -> bool:
        path = self._data / COHORT
        return path.exists() and path.stat().st_size > 0

    def _listed(self) -> list[Row]:
        if not self._has_cohort_file():
            return self._every_row()
        with naming(Path(COHORT)):
            rows, problems = read_rows(self._data / COHORT)
            if problems:
                raise InputError(f"Line {min(problems)}: {problems[min(problems)]}")
        return list(rows.values())

    def _every_row(self) -> list[Row]:
        labelled = {path.stem for path in (self._data / "labels").glob("*.geojson")}
        return [self._row(name) for name in sorted(labelled & {*self._store.ids("raw")})]

    def _row(self, capture_id: str) -> Row:
        """Paths are relative to the data folder."""
        record = self._store.record(capture_id)
        names = {"cube": self._store.path(capture_id).name, **record.references}
        return {
            "patient": " ".join((record.info.subject or "").split()),
            **dict.fromkeys(("cube", "white", "dark"), ""),
            **{column: f"captures/{name}" for column, name in names.items()},
            "mask": _mask(capture_id),
            "group": "",
            "note": SIMULATED_NOTICE * record.info.simulated,
        }

    def _write(self, rows: list[Row]) -> None:
        columns = dict.fromkeys(("patient", "cube", "white", "dark", "mask"), "")
        columns |= {column: "" for row in rows for column in row}
        with publishing(self._data / COHORT) as draft:
            draft.write_text(to_csv([columns | row for row in rows]), "utf-8")


def as_geojson(outlines: Sequence[Outline], simulated: bool = False) -> str:
    classed = [
        (
            TUMOR if outline.label == "tumor" else NORMAL,
            {"type": "Polygon", "coordinates": [[*outline.points, outline.points[0]]]},
        )
        for outline in outlines
    ]
    return json.dumps(collection(classed, simulated))


def _mask(capture_id: str) -> str:
    return f"labels/{capture_id}.geojson"
