"""Cross-validation. Everything that is fitted sees only a fold's training side."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from acquisition.arrays.threads import cores
from acquisition.disk import StrPath
from acquisition.errors import InputError
from acquisition.progress import Progress, quietly
from inference.cohorts.cohort import Case, Cohort, open_cohort
from inference.evaluation.results import Evaluation
from inference.evaluation.scoring import PatientScore, run_fold
from inference.features.base import Examples
from inference.methods.base import DEFAULT_METHOD, TrainingOptions
from inference.models.model_file import ModelCard
from inference.training.train import (
    checked_settings,
    draft,
    examples_per_case,
    extract,
    patient_folds,
    survey_all,
)
from inference.training.workers import Workers

Split = Literal["patient", "random"]
MOST_HELD_SPECIMENS = 2000


@dataclass(frozen=True, eq=False)
class Fold:
    """`training` indexes the cases that are learned from."""

    training: list[int]
    held_out: list[Case]


@dataclass(frozen=True, eq=False)
class Trial:
    """One method on one fold."""

    name: str
    settings: TrainingOptions
    card: ModelCard
    fold: Fold


def evaluate(
    cohort: StrPath | Iterable[Case],
    methods: str | Sequence[str] = DEFAULT_METHOD,
    *,
    output: StrPath | None = None,
    split: Split = "patient",
    folds: int | None = None,
    for_patient: bool = False,
    as_published: bool = False,
    steps: int | None = None,
    superpixels: int | Sequence[int] = 1000,
    bands: int | None = None,
    sensitivity: float | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    progress: Progress = quietly,
    **reading: Any,
) -> Evaluation:
    """Leave one patient out, or use `folds` folds grouped by patient.

    `split="random"` divides every cube's blocks 75/25 instead, which is optimistic. With
    `output`, the tables and the report are written to that folder. The rest is as for `train`.
    """
    shared = {"as_published": as_published, "steps": steps, "bands": bands, "seed": seed}
    variants = _variants(methods, superpixels, shared | {"sensitivity": sensitivity})
    opened = open_cohort(cohort, **reading)
    cases, plan = _plan(opened, split, folds, seed)
    with Workers(scheduler, progress) as workers:
        surveys = survey_all(replace(opened, cases=cases), workers)
        shell = replace(opened, cases=[])
        pairs = [(name, fold) for name in variants for fold in plan]
        cards = workers.map(
            "Fitting preprocessing",
            draft,
            [(shell, [surveys[n] for n in fold.training], variants[name]) for name, fold in pairs],
        )
        jobs = [
            Trial(name, variants[name], card, fold)
            for (name, fold), card in zip(pairs, cards, strict=True)
        ]
        scored = [
            score
            for batch in ([jobs] if scheduler else _within_memory(jobs))
            for score in _run(batch, cases, for_patient, workers)
        ]
        order = {patient: place for place, patient in enumerate(opened.patients)}
        scores = sorted(scored, key=lambda score: order[score.patient])
        evaluation = Evaluation(
            scores,
            _describe(split, len(plan), len(order)),
            split == "random",
            opened.simulated,
            as_published,
        )
        if output is not None:
            from inference.evaluation.report import write_report

            write_report(evaluation, opened, surveys, Path(output), workers)
    return evaluation


def _run(
    jobs: list[Trial], cases: list[Case], for_patient: bool, workers: Workers
) -> list[PatientScore]:
    """Each cube is read once for all of these jobs."""
    users = [[job for job in jobs if number in job.fold.training] for number in range(len(cases))]
    extracted = workers.map(
        "Extracting features",
        extract,
        [
            (case, [(job.card, examples_per_case(job.settings, len(cases))) for job in own])
            for case, own in zip(cases, users, strict=True)
        ],
    )
    training: dict[Trial, list[tuple[str, Examples]]] = {job: [] for job in jobs}
    for case, own, found in zip(cases, users, extracted, strict=True):
        for job, examples in zip(own, found, strict=True):
            training[job].append((case.patient, examples))
    calls = [(j.name, j.settings, j.card, training[j], j.fold.held_out, for_patient) for j in jobs]
    scored = workers.map("Training and scoring folds", run_fold, calls)
    return [score for fold in scored for score in fold]


def _within_memory(jobs: list[Trial]) -> Iterator[list[Trial]]:
    """In batches: fitted features differ by fold, so all at once would take folds x specimens."""
    batch: list[Trial] = []
    held = 0
    for job in jobs:
        batch.append(job)
        held += len(job.fold.training) * job.card.features.is_fitted
        if job is jobs[-1] or (held >= MOST_HELD_SPECIMENS and len(batch) % cores() == 0):
            yield batch
            batch, held = [], 0


def _variants(
    methods: str | Sequence[str], superpixels: int | Sequence[int], shared: dict[str, Any]
) -> dict[str, TrainingOptions]:
    counts = [superpixels] if isinstance(superpixels, int) else list(superpixels)
    variants = {}
    for method in [methods] if isinstance(methods, str) else methods:
        for count in counts if method == "superpixel-svm" else counts[:1]:
            is_compared = method == "superpixel-svm" and len(counts) > 1
            name = f"{method}-{count}" if is_compared else method
            variants[name] = checked_settings(method=method, superpixels=count, **shared)
    if not variants:
        raise InputError("Give at least one method and one superpixel count.")
    return variants


def _plan(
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


def _describe(split: Split, folds: int, patients: int) -> str:
    if split == "random":
        return "random 75/25 split (optimistic: the same patients train and test)"
    return "leave one patient out" if folds == patients else f"{folds} folds grouped by patient"
