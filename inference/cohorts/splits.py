"""Dividing a cohort into what is learned from and what is held out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from acquisition.errors import InputError
from inference.cohorts.case import Case
from inference.cohorts.cohort import Cohort

Split = Literal["patient", "random"]


@dataclass(frozen=True, eq=False)
class Fold:
    """`training` indexes the cases that are learned from."""

    training: list[int]
    held_out: list[Case]


def patient_folds(patients: Iterable[str], count: int, seed: int = 0) -> Mapping[str, int]:
    names = sorted(set(patients))
    order = np.random.default_rng(seed).permutation(len(names))
    return {names[index]: place % count for place, index in enumerate(order)}


def plan_folds(
    cohort: Cohort, split: Split, folds: int | None, seed: int
) -> tuple[list[Case], list[Fold]]:
    """The cases as training sees them, and the folds."""
    cases, patients = cohort.cases, cohort.patients
    if split == "random" and folds is None:
        training, testing = (
            [replace(case, split=(seed + number, side)) for number, case in enumerate(cases)]
            for side in (True, False)
        )
        return training, [Fold(list(range(len(cases))), testing)]
    if split != "patient":
        raise InputError("`split` is 'patient' or 'random', and `folds` goes only with 'patient'.")
    count = len(patients) if folds is None else folds
    if not 2 <= count <= len(patients):
        raise InputError(
            f"{count} folds cannot be made of {len(patients)} patients. Validation needs at "
            "least 2 folds, and a patient for each."
        )
    fold_of = patient_folds(patients, count, seed)
    return cases, [
        Fold(
            [number for number, case in enumerate(cases) if fold_of[case.patient] != fold],
            [case for case in cases if fold_of[case.patient] == fold],
        )
        for fold in range(count)
    ]


def describe_split(split: Split, folds: int, patients: int) -> str:
    if split == "random":
        return "random 75/25 split (optimistic: the same patients train and test)"
    return "leave one patient out" if folds == patients else f"{folds} folds grouped by patient"
