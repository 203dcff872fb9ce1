"""How far a model's scores can be trusted on one field: its band of doubt, and why."""

from typing import NamedTuple

import numpy as np

from acquisition.annotations.classes import NORMAL, TUMOR
from acquisition.arrays.lazy import Array
from acquisition.verdict import Finding, finding
from inference.features.base import Screening
from inference.measuring.blocks import BLOCK
from inference.measuring.spectra import log_spectra
from inference.models.field import FieldModel, spread_over
from inference.models.model_file import ModelCard
from inference.results.validation import Band, Validation

LEAST_JUDGED_BLOCKS = 4
CHANCE_AUC = 0.7
EVERYTHING: Band = (0.0, np.inf)
ODDITIES = {
    "filter": "It looks as if the filter's wavelengths are off. Let the filter warm up, and "
    "retake the white and the specimen.",
    "lamp": "It looks as if the lamp or the room's light has changed since the white, or this is "
    "another kind of tissue. Retake the white and the specimen, or use a witness.",
}


class Doubt(NamedTuple):
    band: Band
    findings: tuple[Finding, ...] = ()


def doubt_of(card: ModelCard, spectra: Array, screening: Screening, mask: Array) -> Doubt:
    """`mask` is the choice that the scores alone would make."""
    threshold, validation = card.decision.threshold, card.validation
    if validation is None or card.field is None:
        found = finding("validation", "warning", card.why_not_validated)
        return Doubt((threshold, threshold), (found,))
    usual = (card.patient_gain and validation.doubt_adapted) or validation.doubt
    band, findings = _judge_field(card, card.field, usual, spectra, screening, mask)
    return Doubt(band, (_validated(validation), *findings))


def _judge_field(
    card: ModelCard,
    field: FieldModel,
    band: Band,
    spectra: Array,
    screening: Screening,
    mask: Array,
) -> Doubt:
    # Where a change has made all the tissue unfamiliar, what is as bright as tissue shows why.
    has_tissue = screening.familiar.sum() >= min(LEAST_JUDGED_BLOCKS, screening.lit.sum())
    rows, cols = spread_over(screening.familiar if has_tissue else screening.lit)
    if not len(rows):
        return Doubt(band)
    logs = log_spectra(spectra[:, rows, cols]).T
    if cause := field.oddity(card.tissue, logs.mean(axis=0)):
        message = f"The field's mean spectrum is unlike any training patient's. {ODDITIES[cause]}"
        return Doubt(EVERYTHING, (finding("field", "retake", message),))
    middles = np.minimum(BLOCK * np.array([rows, cols]).T + BLOCK // 2, np.subtract(mask.shape, 1))
    called = mask[tuple(middles.T)]
    normal, tumor = logs[called == NORMAL], logs[called == TUMOR]
    if field.shows_both(normal, tumor):
        return Doubt(band, (finding("field", "good", "It shows tumor and normal tissue."),))
    rule = (card.patient_gain and field.own_rule) or field.rule
    lean = rule.lean(logs.mean(axis=0) - card.tissue.normal)
    is_tumor = len(tumor) > len(normal)
    is_clear = lean > rule.tumor_above if is_tumor else lean < rule.normal_below
    return _of_one_class(card, band, is_tumor, is_clear)


def _of_one_class(card: ModelCard, band: Band, is_tumor: bool, is_clear: bool) -> Doubt:
    """A tumor that is found with confidence stands, whatever the rest turns out to be."""
    (low, high), threshold = band, card.decision.threshold
    seems = f"The field seems to be {'tumor' if is_tumor else 'normal'} nearly throughout"
    if is_clear:
        # The field as a whole vouches for the scores that agree with it.
        narrower = (0.0, threshold) if is_tumor else (max(low, threshold / 2), high)
        return Doubt(narrower, (finding("field", "good", f"{seems}, and clearly so."),))
    cure = (
        "Check that the normal sample holds no tumor, or bring both tissues into the field."
        if card.patient_gain
        else "Give a sample of this patient's normal tissue."
    )
    message = f"{seems}, but a field of the other class can look like this. {cure}"
    return Doubt(EVERYTHING if is_tumor else (0.0, high), (finding("field", "warning", message),))


def _validated(validation: Validation) -> Finding:
    if validation.auc < CHANCE_AUC:
        message = (
            f"The model did little better than chance on held-out patients (AUC "
            f"{validation.auc:.2f}). Check the labels, or train on more patients."
        )
        return finding("validation", "warning", message)
    return finding("validation", "good", str(validation))
