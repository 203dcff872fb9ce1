"""Everything that is fitted before the classifier, from the surveys alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from acquisition.annotations.classes import Classes
from acquisition.arrays.lazy import Array
from acquisition.cube import Wavelengths
from acquisition.errors import InputError
from inference.cohorts.cohort import Cohort
from inference.features.base import Examples
from inference.measuring.spectra import log_spectra
from inference.models.bands import most_informative
from inference.models.model_file import ModelCard
from inference.training.bench import BenchChanges
from inference.training.field_fitting import fit_field
from inference.training.method import Method
from inference.training.recipe import TrainingSet
from inference.training.surveys import Survey
from inference.training.tissue_fitting import Moments, fit_tissue


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """`patient_gains` are the log gains that would adapt the model to each training patient."""

    card: ModelCard
    bench: BenchChanges | None
    patient_gains: Mapping[str, Array]

    def training_set(self, entries: Sequence[tuple[str, Examples]]) -> TrainingSet:
        card = self.card
        classes = Classes(card.classes)
        return TrainingSet(classes, entries, card.features, card.tissue.axes, self.bench)


def fit_preprocessing(cohort: Cohort, surveys: Sequence[Survey], method: Method) -> Preprocessing:
    classes, wavelengths = cohort.classes, cohort.wavelengths
    require_every_class(classes, np.concatenate([s.labels for s in surveys]), "5 x 5 blocks")
    surveys = [survey for survey in surveys if len(survey.labels)]
    bench = None if method.options.as_published else _bench_changes(wavelengths, surveys)
    if (bands := method.options.bands) and bands != len(wavelengths):
        kept = _best_bands(bands, surveys, classes, bench)
        wavelengths, surveys = wavelengths[kept], [survey.at_bands(kept) for survey in surveys]
        bench = bench and bench.at_bands(kept)
    spectra = list(_by_patient(surveys).values())
    normals = {
        patient: log_spectra(own).mean(axis=0, dtype=np.float64)
        for patient, own in _by_patient(surveys, classes.normal).items()
    }
    moments = Moments.of(spectra, bench)
    tissue = fit_tissue(moments, spectra, np.mean(list(normals.values()), axis=0))
    card = ModelCard(
        method=method.name,
        as_published=method.options.as_published,
        classes=classes,
        wavelengths=wavelengths.tolist(),
        scale=cohort.scale,
        simulated=cohort.simulated,
        tissue=tissue,
        field=bench and fit_field(surveys, classes, tissue, moments, bench),
        features=method.recipe.features(np.concatenate(spectra)),
        decision=method.recipe.decision,
        training_patients=len(spectra),
    )
    return Preprocessing(card, bench, {name: tissue.normal - own for name, own in normals.items()})


def require_every_class(classes: Classes, labels: Array, what: str) -> None:
    for label, name in enumerate(classes):
        if not (labels == label).any():
            raise InputError(
                f"The training patients have no usable {what} of {name} tissue. Add patients "
                f"with {name} tissue, or label larger areas."
            )


def _by_patient(surveys: Sequence[Survey], label: int | None = None) -> dict[str, Array]:
    """Their spectra, or those of one class, for each patient who has any."""
    parts: dict[str, list[Array]] = {}
    for survey in surveys:
        own = survey.spectra if label is None else survey.spectra[survey.labels == label]
        if len(own):
            parts.setdefault(survey.patient, []).append(own)
    return {patient: np.concatenate(own) for patient, own in parts.items()}


def _bench_changes(wavelengths: Wavelengths, surveys: Sequence[Survey]) -> BenchChanges:
    log_lamp = np.mean([survey.log_lamp for survey in surveys], axis=0)
    log_tissue = log_spectra(np.mean([survey.spectra.mean(axis=0) for survey in surveys], axis=0))
    return BenchChanges.of(wavelengths, log_lamp, log_tissue)


def _best_bands(
    count: int, surveys: Sequence[Survey], classes: Classes, bench: BenchChanges | None
) -> Array:
    """Those that best show the tumor's contrast, with the bench changing under it."""
    logs = log_spectra(np.concatenate([survey.spectra for survey in surveys]))
    if count > logs.shape[1]:
        raise InputError(f"`bands` {count} is more than the cubes' {logs.shape[1]}.")
    tissue = Moments.of(list(_by_patient(surveys).values()), bench).gaussian()
    if bench:
        logs += bench.draw(np.random.default_rng(0), len(logs))
    located = tissue.axes.projection @ (logs - tissue.axes.center).T
    is_tumor = np.concatenate([survey.labels for survey in surveys]) == classes.tumor
    contrast = np.linalg.lstsq(np.cov(located), located @ (is_tumor - is_tumor.mean()))[0]
    return np.sort(most_informative(tissue, count, contrast))
