"""Judging a field as a whole, which no single pixel can show.

An instrument's error is common to all of a field, and so stands out in its mean spectrum. And a
field of one class has no contrast to go by, so it is right or wrong as a whole.
"""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat

from acquisition.arrays.lazy import Array, thinning
from inference.models.screening import TissueModel

JUDGED_BLOCKS = 1500
# A field shows both classes if the rarer has this share of it, and they differ by this much of
# the usual difference between a patient's tumor and their normal.
LEAST_SHARE, LEAST_CONTRAST = 0.02, 0.35
# The cosine from which an odd field looks like an error of the wavelengths.
LEAST_LIKENESS = 0.5

Cause = Literal["lamp", "filter"]


class FieldRule(BaseModel):
    """A field's lean is 0 for the usual normal tissue, and 1 for the usual tumor. Past these
    bounds, fields of the other class were too rare in patients left out of the fit.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    axis: list[float]
    normal_below: float
    tumor_above: float

    def lean(self, from_normal: Array) -> float:
        """Of a log spectrum's difference from normal tissue."""
        return float(np.dot(self.axis, from_normal))


class FieldModel(BaseModel):
    """`filter_error` is the log gain that wavelengths which are a little off give. The
    limits are on a field's `departure`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    limits: tuple[PositiveFloat, PositiveFloat]
    filter_error: list[float]
    # For a new patient; and against the patient's own normal, if the cohort could show that.
    rule: FieldRule
    own_rule: FieldRule | None

    def oddity(self, tissue: TissueModel, mean: Array) -> Cause | None:
        """What a mean log spectrum that no training patient had looks like, or None."""
        deviation = mean - tissue.center
        if (departure(tissue, deviation) <= self.limits).all():
            return None
        # Steps between bands leave out what is smooth, as a patient's own offset is. The last
        # bands at each end see what lies beyond the range, which training could not.
        steps, expected = (np.diff(one)[1:-1] for one in (deviation, self.filter_error))
        is_alike = abs(steps @ expected) > LEAST_LIKENESS * np.linalg.norm(steps) * np.linalg.norm(
            expected
        )
        return "filter" if is_alike else "lamp"

    def shows_both(self, normal: Array, tumor: Array) -> bool:
        """From the log spectra, (n, bands), of the blocks that were called each."""
        if min(len(normal), len(tumor)) <= LEAST_SHARE * (len(normal) + len(tumor)):
            return False
        rule = self.own_rule or self.rule
        return rule.lean(tumor.mean(axis=0) - normal.mean(axis=0)) >= LEAST_CONTRAST

    def per_band(self) -> list[list[float]]:
        rules = [rule.axis for rule in (self.rule, self.own_rule) if rule]
        return [*rules, self.filter_error]


def departure(tissue: TissueModel, deviations: Array) -> Array:
    """Two lengths of each (..., bands) difference of log spectra: of the part along which tissue
    and the bench vary, in units of their spread, and of the rest, as its RMS.
    """
    _, basis, spreads = tissue.arrays
    along = deviations @ basis.T
    rest = np.sqrt(np.mean((deviations - along @ basis) ** 2, axis=-1))
    # Brightness is screening's to judge.
    return np.stack([np.linalg.norm((along / spreads)[..., 1:], axis=-1), rest], axis=-1)


def spread_over(chosen: Array) -> tuple[Array, Array]:
    """The rows and columns of an even sample of the chosen blocks."""
    step = thinning(int(chosen.sum()), JUDGED_BLOCKS)
    rows, cols = np.nonzero(chosen[::step, ::step])
    return step * rows, step * cols
