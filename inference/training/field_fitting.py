"""Fitting what judges a field as a whole, on patients who are left out in turn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acquisition.annotations.classes import Classes
from acquisition.arrays.lazy import Array
from inference.measuring.spectra import log_spectra
from inference.models.field import LEAST_CONTRAST, FieldModel, FieldRule, departure
from inference.models.screening import TissueModel
from inference.training.bench import BenchChanges
from inference.training.surveys import Survey
from inference.training.tissue_fitting import Moments

# How often a field may pass for the other class, on each side.
RISK = 0.005
# A few patients cannot show every way in which patients differ. This share of the spread is
# borrowed from the variation within specimens, which has the same physical causes.
BORROWED_SPREAD = 0.9
# A rule is to be blind even to changes of the bench that are this many times the usual.
BENCH_REACH = 3.0
# A field's mean varies at least by this share of its blocks' variance.
LEAST_FIELD_VARIANCE = 0.05
LEAST_BLOCKS = 10
DISTANCE_MARGIN = 1.5
# In standard deviations; and as RMS, which no calibration is better than.
LEAST_LIMITS = (8.0, 0.008)
BENCH_DRAWS = 20
FOLDS = 5


@dataclass(frozen=True, eq=False)
class _Fields:
    """The mean log spectrum of each half of each specimen's normal and of its tumor."""

    patient: Array
    is_tumor: Array
    means: Array
    within: Array


def fit_field(
    surveys: Sequence[Survey],
    classes: Classes,
    tissue: TissueModel,
    moments: Moments,
    bench: BenchChanges,
) -> FieldModel | None:
    """None where too few patients have each class. `moments` are of the surveys' patients."""
    fields = _fields(surveys, classes)
    if min(len(set(fields.patient[fields.is_tumor == side])) for side in (False, True)) < 3:
        return None
    return FieldModel(
        limits=_limits(fields, moments, bench),
        filter_error=bench.filter[0].tolist(),
        rule=_rule(
            fields.patient,
            fields.is_tumor,
            fields.means - tissue.normal,
            fields.within,
            tissue,
            bench,
        ),
        own_rule=_own_rule(fields, tissue, bench),
    )


def _fields(surveys: Sequence[Survey], classes: Classes) -> _Fields:
    numbers: dict[str, int] = {}
    found, within = [], []
    for survey in surveys:
        patient, logs = (
            numbers.setdefault(survey.patient, len(numbers)),
            log_spectra(survey.spectra),
        )
        for is_tumor in (False, True):
            own = logs[(survey.labels == classes.tumor) == is_tumor]
            if len(own) >= LEAST_BLOCKS:
                found += [(patient, is_tumor, half.mean(axis=0)) for half in np.array_split(own, 2)]
                centered = own - own.mean(axis=0)
                within.append(centered.T @ centered / len(own))
    if not found:
        return _Fields(*[np.empty(0)] * 4)
    patients, sides, means = map(np.array, zip(*found, strict=True))
    return _Fields(patients, sides, means.astype(np.float64), np.mean(within, axis=0))


def _limits(fields: _Fields, moments: Moments, bench: BenchChanges) -> tuple[float, float]:
    random, everyone = np.random.default_rng(0), np.arange(len(moments.means))
    distances = []
    for fold in range(min(FOLDS, len(everyone))):
        tissue = moments.gaussian(everyone % FOLDS != fold)
        for mean in fields.means[fields.patient % FOLDS == fold]:
            deviations = mean - tissue.center + bench.draw(random, BENCH_DRAWS)
            distances.append(departure(tissue, deviations))
    found = DISTANCE_MARGIN * np.quantile(np.concatenate(distances), 0.99, axis=0)
    along, rest = np.maximum(found, LEAST_LIMITS).tolist()
    return along, rest


def _own_rule(fields: _Fields, tissue: TissueModel, bench: BenchChanges) -> FieldRule | None:
    """On each field's difference from the first normal of its patient."""
    normals = np.flatnonzero(~fields.is_tumor)
    reference = {int(fields.patient[index]): index for index in normals[::-1]}
    own = np.array([reference.get(patient, -1) for patient in fields.patient.tolist()])
    kept = (own >= 0) & (own != np.arange(len(own)))
    if len(set(fields.patient[kept & fields.is_tumor])) < 3:
        return None
    differences = fields.means[kept] - fields.means[own[kept]]
    return _rule(
        fields.patient[kept], fields.is_tumor[kept], differences, fields.within, tissue, bench
    )


def _rule(
    patient: Array,
    is_tumor: Array,
    from_normal: Array,
    within: Array,
    tissue: TissueModel,
    bench: BenchChanges,
) -> FieldRule:
    """A linear discriminant, and bounds from Student's t over the left-out patients' leans."""
    from scipy import stats

    projection = tissue.axes.projection.astype(np.float64)
    located, changes = from_normal @ projection.T, bench.patterns @ projection.T
    within = projection @ within @ projection.T + 1e-4 * np.eye(len(projection))

    def fitted(kept: Array) -> tuple[Array, float]:
        centers = np.array([located[kept & (is_tumor == side)].mean(axis=0) for side in (0, 1)])
        scatter = located[kept] - centers[is_tumor[kept].astype(int)]
        between = scatter.T @ scatter / len(scatter)
        share = max(np.trace(between) / np.trace(within), LEAST_FIELD_VARIANCE)
        spread = (1 - BORROWED_SPREAD) * between + BORROWED_SPREAD * share * within
        effect = centers[1] - centers[0]
        axis = np.linalg.solve(spread + BENCH_REACH**2 * changes.T @ changes, effect)
        axis /= max(axis @ effect, 1e-12)
        return axis, axis @ centers[0]

    leans = np.empty(len(located))
    for one in set(patient.tolist()):
        axis, origin = fitted(patient != one)
        leans[patient == one] = located[patient == one] @ axis - origin
    axis, origin = fitted(np.ones(len(located), bool))
    reaches = []
    for side, towards in ((True, -1), (False, 1)):
        own, count = leans[is_tumor == side], len(set(patient[is_tumor == side]))
        variance = own.var() * (count + 1) / max(count - 1, 1) + np.sum((changes @ axis) ** 2)
        reach = stats.t.isf(RISK, max(count - 1, 1)) * np.sqrt(variance)
        reaches.append(origin + own.mean() + towards * reach)
    return FieldRule(
        axis=(axis @ projection).tolist(),
        normal_below=min(reaches[0], origin + 1 - LEAST_CONTRAST),
        tumor_above=max(reaches[1], origin + LEAST_CONTRAST),
    )
