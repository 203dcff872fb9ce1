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
    """`filter_errors` are log gains that an error of the wavelengths is made of. The
    limits are on the lengths of the two parts of a field's `departure`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    limits: tuple[PositiveFloat, PositiveFloat]
    filter_errors: list[list[float]]
    # For a new patient; and against the patient's own normal, if the cohort could show that.
    rule: FieldRule
    own_rule: FieldRule | None

    def oddity(self, tissue: TissueModel, mean: Array) -> Cause | None:
        """What a mean log spectrum that no training patient had looks like, or None."""
        limits = np.array(self.limits)[:, None]
        parts = departure(tissue, mean - tissue.center) / limits
        if np.linalg.norm(parts, axis=-1).max() <= 1:
            return None
        whole = parts.sum(axis=0)
        patterns = (departure(tissue, np.array(self.filter_errors)) / limits).sum(axis=1).T
        rest = whole - patterns @ np.linalg.lstsq(patterns, whole)[0]
        return "filter" if np.linalg.norm(rest) < np.linalg.norm(whole) / 2 else "lamp"

    def shows_both(self, normal: Array, tumor: Array) -> bool:
        """From the log spectra, (n, bands), of the blocks that were called each."""
        if min(len(normal), len(tumor)) <= LEAST_SHARE * (len(normal) + len(tumor)):
            return False
        rule = self.own_rule or self.rule
        return rule.lean(tumor.mean(axis=0) - normal.mean(axis=0)) >= LEAST_CONTRAST

    def per_band(self) -> list[list[float]]:
        rules = [rule.axis for rule in (self.rule, self.own_rule) if rule]
        return rules + self.filter_errors


def departure(tissue: TissueModel, deviations: Array) -> Array:
    """(..., bands) differences of log spectra, as (..., 2, bands): the part along which tissue
    and the bench vary, in units of their spread, and the rest, whose length is its RMS.
    """
    _, basis, spreads = tissue.arrays
    along = deviations @ basis.T
    rest = (deviations - along @ basis) / np.sqrt(deviations.shape[-1])
    # Brightness is screening's to judge.
    return np.stack([(along / spreads)[..., 1:] @ basis[1:], rest], axis=-2)


def spread_over(chosen: Array) -> tuple[Array, Array]:
    """The rows and columns of an even sample of the chosen blocks."""
    step = thinning(int(chosen.sum()), JUDGED_BLOCKS)
    rows, cols = np.nonzero(chosen[::step, ::step])
    return step * rows, step * cols
