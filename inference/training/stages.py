"""The four stages that `train` and `evaluate` share: survey, preprocess, extract and finish."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from acquisition.annotations.classes import NO_CLASS, Classes
from acquisition.arrays.lazy import Array
from acquisition.errors import InputError
from acquisition.progress import quietly
from inference.calibration.scale import Scale
from inference.cohorts.case import Case
from inference.cohorts.cohort import Cohort
from inference.cohorts.splits import patient_folds
from inference.features.base import Examples, draw
from inference.measuring.blocks import block_labels
from inference.measuring.one_pass import block_spectra, measure_each
from inference.models import model_file
from inference.models.bands import most_informative
from inference.models.model import Model
from inference.models.model_file import ModelCard
from inference.models.screening import fit_tissue
from inference.training.export import check_export, quantized, unseen_inputs
from inference.training.method import Method
from inference.training.processes import run_apart
from inference.training.recipe import Recipe, Run, TrainingSet
from inference.training.workers import Workers

SURVEYED_BLOCKS = 1000


@dataclass(frozen=True, eq=False)
class Survey:
    """A sample of one specimen's labelled block spectra, (n, bands), and their labels."""

    patient: str
    spectra: Array
    labels: Array


def examples_per_case(method: Method, cases: int) -> int:
    """Twice an even share, so that there is room to balance the classes afterward."""
    return max(50, 2 * method.recipe.most_examples // cases)


def survey_all(cohort: Cohort, workers: Workers) -> list[Survey]:
    calls = [(case, cohort.wavelengths, cohort.scale) for case in cohort.cases]
    return workers.map("Surveying", survey, calls)


def survey(case: Case, wavelengths: Array, scale: Scale) -> Survey:
    frames = case.open().frames(wavelengths, scale)
    spectra, labels = block_spectra(frames), block_labels(case.truth(frames.shape))
    labels[np.isnan(spectra.sum(axis=0))] = NO_CLASS
    chosen = draw(labels, SURVEYED_BLOCKS)
    return Survey(case.patient, spectra.reshape(len(spectra), -1).T[chosen], labels.ravel()[chosen])


def fit_preprocessing(cohort: Cohort, surveys: Sequence[Survey], method: Method) -> ModelCard:
    """Everything that is fitted before the classifier, from these surveys alone."""
    require_every_class(cohort.classes, np.concatenate([s.labels for s in surveys]), "5 x 5 blocks")
    by_patient: dict[str, list[Survey]] = {}
    for one in surveys:
        if len(one.labels):
            by_patient.setdefault(one.patient, []).append(one)
    spectra = [np.concatenate([s.spectra for s in own]) for own in by_patient.values()]
    labels = [np.concatenate([s.labels for s in own]) for own in by_patient.values()]
    wavelengths = cohort.wavelengths
    are_normal = [own == cohort.classes.normal for own in labels]
    tissue = fit_tissue(spectra, are_normal)
    if (bands := method.options.bands) and bands != len(wavelengths):
        if bands > len(wavelengths):
            raise InputError(f"`bands` {bands} is more than the cubes' {len(wavelengths)}.")
        located = tissue.screen(np.concatenate(spectra).T.copy()).coordinates
        is_tumor = np.concatenate(labels) == cohort.classes.tumor
        contrast = np.linalg.lstsq(np.cov(located), located @ (is_tumor - is_tumor.mean()))[0]
        kept = np.sort(most_informative(tissue, bands, contrast))
        wavelengths, spectra = wavelengths[kept], [part[:, kept] for part in spectra]
        tissue = fit_tissue(spectra, are_normal)
    recipe = method.recipe
    return ModelCard(
        method=method.name,
        as_published=method.options.as_published,
        classes=cohort.classes,
        wavelengths=wavelengths.tolist(),
        scale=cohort.scale,
        simulated=cohort.simulated,
        tissue=tissue,
        features=recipe.features(np.concatenate(spectra)),
        decision=recipe.decision,
        training_patients=len(by_patient),
    )


def extract(case: Case, wanted: Sequence[tuple[ModelCard, int]]) -> list[Examples]:
    """A specimen's examples for each card, at most so many.

    Cards on the same wavelengths share passes over the cube, and features that depend on
    nothing fitted are computed once.
    """
    found: dict[int, Examples] = {}
    specimen = case.open()
    for grid in dict.fromkeys(tuple(card.wavelengths) for card, _ in wanted):
        numbers = [n for n, (card, _) in enumerate(wanted) if tuple(card.wavelengths) == grid]
        frames = specimen.frames(np.array(grid), wanted[0][0].scale)
        truth = case.truth(frames.shape)
        weights = [wanted[number][0].features.weights(len(grid)) for number in numbers]
        shared: dict[tuple[str, int], Examples] = {}
        for number, measured in zip(numbers, measure_each(frames, weights), strict=True):
            card, most = wanted[number]
            key = (card.features.kind, most)
            if key not in shared or card.features.is_fitted:
                marked, screening = card.tissue.apply(measured)
                if not card.features.is_fitted:  # Shared, so no fold's screening may shape it.
                    marked = replace(measured, reasons=measured.reasons.copy())
                shared[key] = card.features.examples(marked, screening, truth, most)
            found[number] = shared[key]
    return [found[number] for number in range(len(wanted))]


def finish(card: ModelCard, training: TrainingSet, method: Method, run: Run) -> Model:
    """Fit the classifier, export it, and check the export. PyTorch never loads in the caller."""
    if not method.recipe.needs_torch:
        return _finish(card, training, method, run)
    silent = replace(run, progress=quietly)
    return run_apart(
        lambda progress: _finish(card, training, method, replace(silent, progress=progress)),
        progress=run.progress,
    )


def _finish(card: ModelCard, training: TrainingSet, method: Method, run: Run) -> Model:
    recipe = method.recipe
    require_every_class(training.classes, training.labels, "examples")
    trained = recipe.fit(training, run)
    if card.features.is_image:
        inputs = training.examples[0].x[:, :, ::-1].copy()
    else:
        rows = np.concatenate([examples.x for examples in training.examples])
        inputs = unseen_inputs(rows)
    check_export(trained, inputs, card.features)
    graph, notes, decision = trained.graph, list(trained.notes), card.decision
    if sensitivity := method.options.sensitivity:
        threshold = _threshold_for(sensitivity, recipe, training, run)
        decision = decision.model_copy(update={"threshold": threshold})
        notes.append(f"Threshold for {sensitivity:.0%} sensitivity on training patients.")
    if recipe.quantize:
        graph, note = quantized(graph, rows, decision.threshold, card.features)
        notes.append(note)
    final = card.model_copy(update={"decision": decision, "notes": notes})
    return Model(model_file.serialize(graph.SerializeToString(), final))


def require_every_class(classes: Classes, labels: Array, what: str) -> None:
    for label, name in enumerate(classes):
        if not (labels == label).any():
            raise InputError(
                f"The training patients have no usable {what} of {name} tissue. Add patients "
                f"with {name} tissue, or label larger areas."
            )


def _threshold_for(sensitivity: float, recipe: Recipe, training: TrainingSet, run: Run) -> float:
    """Scores on the patients that a model was fitted to are too confident to set it on."""
    tumor, specimens = training.classes.tumor, training.entries
    with_tumor = {patient for patient, examples in specimens if (examples.y == tumor).any()}
    if len(with_tumor) < 3:
        raise InputError("`sensitivity` needs at least 3 training patients with tumor.")
    folds = patient_folds(with_tumor, 3)
    scores = []
    for fold in range(3):
        rest = replace(training, entries=[s for s in specimens if folds.get(s[0]) != fold])
        require_every_class(rest.classes, rest.labels, "examples")
        predict = recipe.fit(rest, run).predict
        for patient, examples in specimens:
            if folds.get(patient) == fold and (examples.y == tumor).any():
                scores.append(predict(examples.x)[examples.y == tumor])
    return float(np.clip(np.quantile(np.concatenate(scores), 1 - sensitivity), 1e-6, 1 - 1e-6))
