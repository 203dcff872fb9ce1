"""A cohort: specimens with their patients, references and ground truth."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from acquisition.annotations.ground_truth import (
    EXAMPLE,
    USUAL_TRUE_VALUES,
    Coding,
    Truth,
    decode,
    read_truth,
)
from acquisition.annotations.masks import NORMAL, NOT_ASSESSED, TUMOR
from acquisition.arrays.lazy import Array, sample_grid
from acquisition.cube import Cube, Wavelengths
from acquisition.disk import StrPath, naming
from acquisition.errors import InputError
from inference.cohorts.cohort_csv import REQUIRED, read_rows
from inference.measuring.one_pass import block_shape, expand_blocks
from inference.opening import Inputs, Opening
from inference.specimen import Capture, Scale

LEAST_BANDS = 3
TRAINING_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class Case:
    """One specimen. Cubes and the mask are paths or objects in memory."""

    patient: str
    cube: Cube | StrPath
    mask: Array | StrPath
    white: Cube | StrPath | None = None
    dark: Cube | StrPath | None = None
    group: str = ""
    name: str = ""
    opening: Opening = field(default_factory=Opening)
    labels: Coding | None = None
    # For the random split: a seed, and whether this is the training side of it.
    split: tuple[int, bool] | None = None

    def open(self) -> Inputs:
        return self.opening.open(self.cube, self.white, self.dark)

    def capture(self, wavelengths: Wavelengths, scale: Scale | None = None) -> Capture:
        return Capture.of(*self.open(), wavelengths, scale, line_scan=self.opening.line_scan)

    def truth(self, shape: tuple[int, int]) -> Truth:
        if isinstance(self.mask, str | PathLike):
            truth = read_truth(Path(self.mask), shape, self.labels)
        elif np.shape(self.mask) != shape:
            raise InputError(f"The mask has shape {np.shape(self.mask)}, but its cube {shape}.")
        else:
            truth = decode(np.asarray(self.mask), self.labels)
        if self.split is None:
            return truth
        seed, is_training = self.split
        trains = np.random.default_rng(seed).random(block_shape(shape)) < TRAINING_SHARE
        ours = expand_blocks(trains == is_training, shape)
        return replace(truth, mask=np.where(ours, truth.mask, np.uint8(NOT_ASSESSED)))


@dataclass(frozen=True, eq=False)
class Cohort:
    """Cases that were all checked, and the wavelengths and scale that they share."""

    cases: list[Case]
    wavelengths: Wavelengths
    scale: Scale
    simulated: bool

    @property
    def patients(self) -> list[str]:
        return list(dict.fromkeys(case.patient for case in self.cases))


def open_cohort(
    source: StrPath | Iterable[Case],
    labels: str | Mapping[str, object] | None = None,
    range_nm: tuple[float, float] | None = None,
    wavelengths: ArrayLike | StrPath | None = None,
    axes: str | None = None,
    variable: str | None = None,
    line_scan: bool = False,
) -> Cohort:
    """Check every case, and report all problems at once. The first cube sets the wavelengths."""
    opening = Opening(wavelengths, axes, variable, line_scan, is_shared=True)
    coding = Coding.parse(labels) if labels else None
    if isinstance(source, str | PathLike):
        title, unit = str(source), "line"
        cases, problems = _from_csv(Path(source))
    else:
        title, unit = "The cohort", "case"
        cases, problems = dict(enumerate(source, 1)), {}
    check = _Check(range_nm, unit)
    for number, case in cases.items():
        if not isinstance(case, Case):
            raise InputError("A cohort is the path of a CSV, or a list of hs.Case.")
        name = case.name or (f"case {number}" if isinstance(case.cube, Cube) else str(case.cube))
        cases[number] = replace(
            case, patient=str(case.patient), name=name, opening=opening, labels=coding
        )
        if found := check.problems(number, cases[number]):
            problems[number] = " ".join(found)
    listed = [f"{unit} {number}: {problem}" for number, problem in sorted(problems.items())]
    listed += check.overall_problems(bool(listed))
    if listed or check.wavelengths is None:
        lines = "\n  ".join(listed)
        raise InputError(f"{title} has {len(listed)} problem{'s' * (len(listed) > 1)}:\n  {lines}")
    return Cohort(
        list(cases.values()), check.wavelengths, check.scale or "reflectance", check.simulated
    )


def _from_csv(path: Path) -> tuple[dict[int, Case], dict[int, str]]:
    with naming(path):
        rows, problems = read_rows(path)
    cases = {}
    for line, row in rows.items():
        if empty := [column for column in REQUIRED if not row[column]]:
            problems[line] = f"Its {' and '.join(empty)} cell is empty. Fill it in."
            continue
        files = {
            column: path.resolve().parent / row[column].replace("\\", "/")
            for column in ("cube", "mask", "white", "dark")
            if row[column]
        }
        cases[line] = Case(row["patient"], group=row["group"], name=row["cube"], **files)  # type: ignore[arg-type]
    return cases, problems


class _Check:
    """Remembers what earlier cases were like, to hold each new one against them."""

    def __init__(self, range_nm: tuple[float, float] | None, unit: str) -> None:
        self._range_nm, self._unit = range_nm or (0, np.inf), unit
        self.wavelengths: Wavelengths | None = None
        self.scale: Scale | None = None
        self.simulated = False
        self._cubes: dict[bytes, tuple[int, str]] = {}
        self._patients: dict[str, tuple[int, Case]] = {}
        self._true_values: set[float] = set()
        self._classes: set[int] = set()

    def problems(self, number: int, case: Case) -> list[str]:
        found = self._patient_problems(number, case)
        shape = None
        try:
            cube, white, dark = case.open()
            shape = cube.shape[1:]
            found += self._repeats(number, case, cube)
            capture = Capture.of(
                cube, white, dark, self._grid(cube), self.scale, line_scan=case.opening.line_scan
            )
            self.scale, self.simulated = capture.scale, self.simulated or capture.simulated
        except InputError as error:
            found.append(str(error))
        try:
            if shape is not None:
                truth = case.truth(shape)
                self._true_values |= {truth.true_value} if truth.true_value else set()
                self._classes |= {k for k in (NORMAL, TUMOR) if (truth.mask == k).any()}
            elif isinstance(case.mask, str | PathLike):
                with naming(Path(case.mask)):
                    Path(case.mask).stat()
        except InputError as error:
            found.append(str(error))
        return found

    def overall_problems(self, has_others: bool) -> list[str]:
        if len(self._true_values) > 1 and not self._true_values <= USUAL_TRUE_VALUES:
            values = ", ".join(f"{value:.10g}" for value in sorted(self._true_values))
            return [f"Between them the masks use {values}. Say what they mean, as in {EXAMPLE}."]
        if has_others:
            return []
        if not self._patients:
            return ["It lists no specimens. Add a row for each."]
        return [
            f"No mask marks any {name} tissue. Check the masks and `labels`; for outlines of "
            "tumor alone, give `labels` tumor=tumor,normal=outside."
            for label, name in ((NORMAL, "normal"), (TUMOR, "tumor"))
            if label not in self._classes
        ]

    def _grid(self, cube: Cube) -> Wavelengths:
        if self.wavelengths is None:
            low, high = self._range_nm
            inside = cube.wavelengths[(cube.wavelengths >= low) & (cube.wavelengths <= high)]
            if len(inside) < LEAST_BANDS:
                raise InputError(f"It has {len(inside)} bands in range; {LEAST_BANDS} are needed.")
            self.wavelengths = inside
        return self.wavelengths

    def _patient_problems(self, number: int, case: Case) -> list[str]:
        """Two spellings of one patient would put that patient on both sides of a split."""
        key = "".join(filter(str.isprintable, "".join(case.patient.casefold().split())))
        first, earlier = self._patients.setdefault(key.lstrip("0"), (number, case))
        where = f"{self._unit} {first}"
        if earlier.patient != case.patient:
            return [
                f"Patient {case.patient!r} is {earlier.patient!r} in {where}. Spell them alike."
            ]
        if earlier.group != case.group:
            return [f"This patient's group is '{earlier.group}' in {where}. Give one group."]
        return []

    def _repeats(self, number: int, case: Case, cube: Cube) -> list[str]:
        """Compares values and not files, so that a converted copy is found too."""
        sample = sample_grid(cube.data, 48, 64).astype(np.float32)
        digest = hashlib.sha256(sample.tobytes() + repr(cube.shape).encode()).digest()
        first, patient = self._cubes.setdefault(digest, (number, case.patient))
        if patient == case.patient:
            return []
        return [
            f"Its cube is the same as that of patient '{patient}' in {self._unit} {first}. "
            "Remove one: a duplicate under two patients would inflate every score."
        ]
