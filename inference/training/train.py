"""Training, in four steps that `evaluate` shares: survey, draft, extract and finish."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from acquisition.annotations.masks import NORMAL, NOT_ASSESSED, TUMOR
from acquisition.arrays.lazy import Array
from acquisition.disk import StrPath
from acquisition.errors import InputError, explain
from acquisition.progress import Progress, quietly
from inference.cohorts.cohort import Case, Cohort, open_cohort
from inference.features.base import Examples, draw
from inference.measuring.blocks import block_labels
from inference.methods import recipe
from inference.methods.base import DEFAULT_METHOD, Recipe, TrainingOptions, TrainingSet
from inference.models import model_file
from inference.models.bands import most_informative
from inference.models.model import Model
from inference.models.model_file import ModelCard
from inference.models.screening import fit_tissue
from inference.specimen import Scale
from inference.training.export import check_export, quantized, unseen_inputs
from inference.training.workers import Workers

SURVEYED_BLOCKS = 1000


@dataclass(frozen=True, eq=False)
class Survey:
    """A sample of one specimen's labelled block spectra, (n, bands), and their labels."""

    patient: str
    spectra: Array
    labels: Array


def train(
    cohort: StrPath | Iterable[Case],
    method: str = DEFAULT_METHOD,
    *,
    as_published: bool = False,
    steps: int | None = None,
    superpixels: int = 1000,
    bands: int | None = None,
    sensitivity: float | None = None,
    seed: int = 0,
    checkpoints: StrPath | None = None,
    scheduler: str | None = None,
    progress: Progress = quietly,
    **reading: Any,
) -> Model:
    """Train on a cohort CSV or a list of `Case`s.

    `bands` keeps only that many wavelengths. `sensitivity` sets the threshold, on training
    patients that were left out in turn. A network resumes from the folder `checkpoints`.
    `reading` takes `labels`, `range_nm`, `wavelengths`, `axes`, `variable` and `line_scan`.
    """
    settings = checked_settings(
        method=method,
        as_published=as_published,
        steps=steps,
        superpixels=superpixels,
        bands=bands,
        sensitivity=sensitivity,
        seed=seed,
        checkpoints=checkpoints,
    )
    opened = open_cohort(cohort, **reading)
    cases = opened.cases
    with Workers(scheduler, progress) as workers:
        card = draft(opened, survey_all(opened, workers), settings)
        wanted = [(card, examples_per_case(settings, len(cases)))]
        extracted = workers.map("Extracting features", extract, [(c, wanted) for c in cases])
    training = [(case.patient, found[0]) for case, found in zip(cases, extracted, strict=True)]
    return finish(card, training, settings, progress)


def checked_settings(**given: Any) -> TrainingOptions:
    try:
        settings = TrainingOptions(**given)
    except ValidationError as error:
        raise InputError(f"A training setting is not valid: {explain(error)}.") from None
    recipe(settings)
    return settings


def examples_per_case(settings: TrainingOptions, cases: int) -> int:
    """Twice an even share, so that there is room to balance the classes afterward."""
    return max(50, 2 * recipe(settings).most_examples // cases)


def survey_all(cohort: Cohort, workers: Workers) -> list[Survey]:
    calls = [(case, cohort.wavelengths, cohort.scale) for case in cohort.cases]
    return workers.map("Surveying", survey, calls)


def survey(case: Case, wavelengths: Array, scale: Scale) -> Survey:
    capture = case.capture(wavelengths, scale)
    spectra = capture.measure(np.empty((0, len(wavelengths)))).spectra
    labels = block_labels(case.truth(capture.frame_shape).mask)
    labels[np.isnan(spectra.sum(axis=0))] = NOT_ASSESSED
    chosen = draw(labels, SURVEYED_BLOCKS)
    return Survey(case.patient, spectra.reshape(len(spectra), -1).T[chosen], labels.ravel()[chosen])


def draft(cohort: Cohort, surveys: Sequence[Survey], settings: TrainingOptions) -> ModelCard:
    """Everything that is fitted before the classifier, from these surveys alone."""
    require_both_classes(np.concatenate([s.labels for s in surveys]), "5 x 5 blocks")
    by_patient: dict[str, list[Survey]] = {}
    for one in surveys:
        if len(one.labels):
            by_patient.setdefault(one.patient, []).append(one)
    spectra = [np.concatenate([s.spectra for s in own]) for own in by_patient.values()]
    labels = [np.concatenate([s.labels for s in own]) for own in by_patient.values()]
    wavelengths = cohort.wavelengths
    tissue = fit_tissue(spectra, labels)
    if settings.bands and settings.bands != len(wavelengths):
        if settings.bands > len(wavelengths):
            raise InputError(
                f"`bands` {settings.bands} is more than the cubes' {len(wavelengths)}."
            )
        located = tissue.screen(np.concatenate(spectra).T.copy()).coordinates
        contrast = np.linalg.lstsq(np.cov(located), located @ _centered(np.concatenate(labels)))[0]
        kept = np.sort(most_informative(tissue, settings.bands, contrast))
        wavelengths, spectra = wavelengths[kept], [part[:, kept] for part in spectra]
        tissue = fit_tissue(spectra, labels)
    method = recipe(settings)
    return ModelCard(
        method=settings.method,
        as_published=settings.as_published,
        wavelengths=wavelengths.tolist(),
        scale=cohort.scale,
        simulated=cohort.simulated,
        tissue=tissue,
        features=method.features(np.concatenate(spectra)),
        decision=method.decision,
        training_patients=len(by_patient),
    )


def extract(case: Case, wanted: Sequence[tuple[ModelCard, int]]) -> list[Examples]:
    """A specimen's examples for each draft, at most so many.

    Drafts on the same wavelengths share passes over the cube, and features that depend on
    nothing fitted are computed once.
    """
    found: dict[int, Examples] = {}
    for grid in dict.fromkeys(tuple(card.wavelengths) for card, _ in wanted):
        numbers = [n for n, (card, _) in enumerate(wanted) if tuple(card.wavelengths) == grid]
        capture = case.capture(np.array(grid), wanted[0][0].scale)
        truth = case.truth(capture.frame_shape).mask
        weights = [wanted[number][0].features.weights(len(grid)) for number in numbers]
        shared: dict[tuple[str, int], Examples] = {}
        for number, measured in zip(numbers, capture.measure_each(weights), strict=True):
            card, most = wanted[number]
            key = (card.features.kind, most)
            if key not in shared or card.features.is_fitted:
                marked, screening = card.tissue.apply(measured)
                if not card.features.is_fitted:  # Shared, so no fold's screening may shape it.
                    marked = replace(measured, reasons=measured.reasons.copy())
                shared[key] = card.features.examples(marked, screening, truth, most)
            found[number] = shared[key]
    return [found[number] for number in range(len(wanted))]


def finish(
    card: ModelCard, training: TrainingSet, settings: TrainingOptions, progress: Progress = quietly
) -> Model:
    """Fit the classifier, export it, and check the export."""
    method = recipe(settings)
    require_both_classes(_labels(training), "examples")
    trained = method.fit(training, progress)
    batch = card.features.rows_per_batch
    if batch == 1:
        inputs = training[0][1].x[:, :, ::-1].copy()
    else:
        rows = np.concatenate([examples.x for _, examples in training])
        inputs = unseen_inputs(rows)
    check_export(trained, inputs, batch)
    graph, notes, decision = trained.graph, list(trained.notes), card.decision
    if settings.sensitivity:
        threshold = _threshold_for(settings.sensitivity, method, training, progress)
        decision = decision.model_copy(update={"threshold": threshold})
        notes.append(f"Threshold for {settings.sensitivity:.0%} sensitivity on training patients.")
    if method.quantize:
        graph, note = quantized(graph, rows, decision.threshold, batch)
        notes.append(note)
    final = card.model_copy(update={"decision": decision, "notes": notes})
    return Model(model_file.serialize(graph, final))


def require_both_classes(labels: Array, what: str) -> None:
    for label, name in ((NORMAL, "normal"), (TUMOR, "tumor")):
        if not (labels == label).any():
            raise InputError(
                f"The training patients have no usable {what} of {name} tissue. Add patients "
                f"with {name} tissue, or label larger areas."
            )


def patient_folds(patients: Iterable[str], count: int, seed: int = 0) -> Mapping[str, int]:
    names = sorted(set(patients))
    order = np.random.default_rng(seed).permutation(len(names))
    return {names[index]: place % count for place, index in enumerate(order)}


def _labels(training: TrainingSet) -> Array:
    return np.concatenate([examples.y.ravel() for _, examples in training])


def _centered(labels: Array) -> Array:
    return np.asarray(labels - labels.mean())


def _threshold_for(
    sensitivity: float, method: Recipe, training: TrainingSet, progress: Progress
) -> float:
    """Scores on the patients that a model was fitted to are too confident to set it on."""
    with_tumor = {patient for patient, examples in training if (examples.y == TUMOR).any()}
    if len(with_tumor) < 3:
        raise InputError("`sensitivity` needs at least 3 training patients with tumor.")
    folds = patient_folds(with_tumor, 3)
    scores = []
    for fold in range(3):
        rest = [entry for entry in training if folds.get(entry[0]) != fold]
        require_both_classes(_labels(rest), "examples")
        predict = method.fit(rest, progress).predict
        for patient, examples in training:
            if folds.get(patient) == fold and (examples.y == TUMOR).any():
                scores.append(predict(examples.x)[examples.y == TUMOR])
    return float(np.clip(np.quantile(np.concatenate(scores), 1 - sensitivity), 1e-6, 1 - 1e-6))
