"""Cross-validation. Everything that is fitted sees only a fold's training side."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from acquisition.arrays.threads import cores
from acquisition.disk import StrPath
from acquisition.errors import InputError
from acquisition.progress import Progress, quietly
from inference.cohorts.case import Case
from inference.cohorts.cohort import open_cohort
from inference.cohorts.splits import Fold, Split, describe_split, plan_folds
from inference.evaluation.results import Evaluation
from inference.evaluation.scoring import PatientScore, run_fold
from inference.features.base import Examples
from inference.training.catalog import DEFAULT_METHOD
from inference.training.extraction import examples_per_case, extract
from inference.training.method import Method, split_options
from inference.training.options import TrainingOptions
from inference.training.preprocessing import Preprocessing, fit_preprocessing
from inference.training.surveys import survey_all
from inference.training.workers import Workers

MOST_HELD_SPECIMENS = 2000


@dataclass(frozen=True, eq=False)
class Trial:
    """One method on one fold."""

    name: str
    method: Method
    prepared: Preprocessing
    fold: Fold


def evaluate(
    cohort: StrPath | Iterable[Case],
    methods: str | Sequence[str] = DEFAULT_METHOD,
    *,
    output: StrPath | None = None,
    split: Split = "patient",
    folds: int | None = None,
    for_patient: bool = False,
    scheduler: str | None = None,
    progress: Progress = quietly,
    **options: Any,
) -> Evaluation:
    """Leave one patient out, or use `folds` folds grouped by patient.

    `split="random"` divides every cube's blocks 75/25 instead, which is optimistic. With
    `output`, the tables and the report are written to that folder. The rest is as for `train`,
    but `superpixels` may list several counts to compare.
    """
    training_options, reading = split_options(options)
    variants = _variants([methods] if isinstance(methods, str) else methods, training_options)
    shared = next(iter(variants.values())).options
    opened = open_cohort(cohort, **reading)
    cases, plan = plan_folds(opened, split, folds, shared.seed)
    with Workers(scheduler, progress) as workers:
        surveys = survey_all(replace(opened, cases=cases), workers)
        shell = replace(opened, cases=[])
        pairs = [(name, fold) for name in variants for fold in plan]
        preprocessed = workers.map_apart(
            "Fitting preprocessing",
            fit_preprocessing,
            [(shell, [surveys[n] for n in fold.training], variants[name]) for name, fold in pairs],
        )
        trials = [
            Trial(name, variants[name], prepared, fold)
            for (name, fold), prepared in zip(pairs, preprocessed, strict=True)
        ]
        scored = [
            score
            for batch in ([trials] if scheduler else _within_memory(trials))
            for score in _run(batch, cases, for_patient, workers)
        ]
        order = {patient: place for place, patient in enumerate(opened.patients)}
        scores = sorted(scored, key=lambda score: order[score.patient])
        evaluation = Evaluation(
            scores,
            describe_split(split, len(plan), len(order)),
            split == "random",
            opened.simulated,
            shared.as_published,
        )
        if output is not None:
            from inference.evaluation.report import write_report

            write_report(evaluation, opened, surveys, Path(output), workers)
    return evaluation


def _run(
    trials: list[Trial], cases: list[Case], for_patient: bool, workers: Workers
) -> list[PatientScore]:
    """Each cube is read once for all of these trials."""
    users = [
        [trial for trial in trials if number in trial.fold.training] for number in range(len(cases))
    ]
    extracted = workers.map(
        "Extracting features",
        extract,
        [
            (
                case,
                [
                    (trial.prepared.card, examples_per_case(trial.method, len(cases)))
                    for trial in own
                ],
            )
            for case, own in zip(cases, users, strict=True)
        ],
    )
    training: dict[Trial, list[tuple[str, Examples]]] = {trial: [] for trial in trials}
    for case, own, found in zip(cases, users, extracted, strict=True):
        for trial, examples in zip(own, found, strict=True):
            training[trial].append((case.patient, examples))
    calls = [
        (t.name, t.method, t.prepared, training[t], t.fold.held_out, for_patient) for t in trials
    ]
    scored = workers.map_apart("Training and scoring folds", run_fold, calls)
    return [score for fold in scored for score in fold]


def _within_memory(trials: list[Trial]) -> Iterator[list[Trial]]:
    """In batches: fitted features differ by fold, so all at once would take folds x specimens."""
    batch: list[Trial] = []
    held = 0
    for trial in trials:
        batch.append(trial)
        held += len(trial.fold.training) * trial.prepared.card.features.is_fitted
        if trial is trials[-1] or (held >= MOST_HELD_SPECIMENS and len(batch) % cores() == 0):
            yield batch
            batch, held = [], 0


def _variants(names: Sequence[str], options: dict[str, Any]) -> dict[str, Method]:
    """Each method, once for each count of superpixels if it has any."""
    counts = np.ravel(options.get("superpixels", TrainingOptions.superpixels)).tolist()
    variants: dict[str, Method] = {}
    for name, count in product(names, counts):
        method = Method.chosen(name, options | {"superpixels": count})
        is_compared = method.recipe.has_superpixels and len(counts) > 1
        variants.setdefault(f"{name}-{count}" if is_compared else name, method)
    if not variants:
        raise InputError("Give at least one method and one superpixel count.")
    return variants
