"""From a cohort to a model, in four stages that `evaluate` shares."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from acquisition.arrays.threads import cores
from acquisition.disk import StrPath
from acquisition.progress import Progress, quietly
from inference.cohorts.case import Case
from inference.cohorts.cohort import open_cohort
from inference.models.model import Model
from inference.training.catalog import DEFAULT_METHOD
from inference.training.extraction import examples_per_case, extract
from inference.training.finishing import finish
from inference.training.method import Method, split_options
from inference.training.preprocessing import fit_preprocessing
from inference.training.recipe import Run
from inference.training.surveys import survey_all
from inference.training.workers import Workers


def train(
    cohort: StrPath | Iterable[Case],
    method: str = DEFAULT_METHOD,
    *,
    checkpoints: StrPath | None = None,
    scheduler: str | None = None,
    progress: Progress = quietly,
    **options: Any,
) -> Model:
    """Train on a cohort CSV or a list of `Case`s. A network resumes from the folder `checkpoints`.

    `options` are the fields of `TrainingOptions`, and the arguments of `open_cohort`.
    """
    training_options, reading = split_options(options)
    chosen = Method.chosen(method, training_options)
    opened = open_cohort(cohort, **reading)
    cases = opened.cases
    with Workers(scheduler, progress) as workers:
        prepared = fit_preprocessing(opened, survey_all(opened, workers), chosen)
        wanted = [(prepared.card, examples_per_case(chosen, len(cases)))]
        extracted = workers.map("Extracting features", extract, [(c, wanted) for c in cases])
    entries = [(case.patient, found[0]) for case, found in zip(cases, extracted, strict=True)]
    folder = None if checkpoints is None else Path(checkpoints)
    return finish(prepared, entries, chosen, Run(progress, folder, cores()))
