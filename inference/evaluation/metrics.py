"""Pixel-level metrics for one patient, and their summary over patients. None is undefined."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from acquisition.annotations.classes import NORMAL, NOT_ASSESSED, TUMOR
from acquisition.arrays.lazy import Array
from inference.results.result import Result

# With every score forced to a choice, as the studies report it.
FORCED = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "dice": "Dice",
    "not_assessed": "No score",
    "balanced_error": "Balanced error",
}
# Of the mask that users get, in which doubtful pixels are not assessed.
SERVED = {
    "served_missed": "Tumor called normal",
    "served_false": "Normal called tumor",
    "served_uncertain": "Uncertain",
}
METRICS = FORCED | SERVED
ROC_POINTS = np.linspace(0, 1, 101)
BOOTSTRAPS = 2000


@dataclass(eq=False)
class Tally:
    """A patient's labelled pixels, over all specimens. `counts[truth, forced choice]`, and the
    same for the `served` mask.
    """

    counts: Array = field(default_factory=lambda: np.zeros((2, 3), np.int64))
    served: Array = field(default_factory=lambda: np.zeros((2, 3), np.int64))
    scores: tuple[list[Array], list[Array]] = field(default_factory=lambda: ([], []))

    def add(self, result: Result, truth: Array) -> None:
        for label in (NORMAL, TUMOR):
            own = truth == label
            mask, score = result.mask[own], result.score[own]
            scored = score[~np.isnan(score)]
            tumor = np.count_nonzero(scored >= np.float32(result.threshold))
            self.counts[label] += [len(scored) - tumor, tumor, len(score) - len(scored)]
            self.served[label] += [np.count_nonzero(mask == value) for value in range(3)]
            self.scores[label].append(scored)

    def metrics(self) -> tuple[dict[str, float | None], Array | None]:
        """The metrics and the ROC curve. `balanced_error` counts a pixel with no score as wrong."""
        (tn, fp, lost_normal), (fn, tp, lost_tumor) = self.counts.tolist()
        normal, tumor = (np.sort(np.concatenate(scores or [np.empty(0)])) for scores in self.scores)
        auc = roc = None
        if len(normal) and len(tumor):
            beaten = sum(np.searchsorted(normal, tumor, side).mean() for side in ("left", "right"))
            auc = float(beaten / (2 * len(normal)))
            roc = _roc(normal, tumor)
        missed = [
            _ratio(fn + lost_tumor, tp + fn + lost_tumor),
            _ratio(fp + lost_normal, tn + fp + lost_normal),
        ]
        uncertain = int(self.served[:, NOT_ASSESSED].sum()) - lost_normal - lost_tumor
        errors = [share for share in missed if share is not None]
        return {
            "sensitivity": _ratio(tp, tp + fn),
            "specificity": _ratio(tn, tn + fp),
            "accuracy": _ratio(tp + tn, tp + tn + fp + fn),
            "auc": auc,
            "dice": _ratio(2 * tp, 2 * tp + fp + fn),
            "not_assessed": _ratio(lost_normal + lost_tumor, int(self.counts.sum())),
            "balanced_error": _ratio(sum(errors), len(errors)),
            "served_missed": _ratio(int(self.served[TUMOR, NORMAL]), tp + fn + lost_tumor),
            "served_false": _ratio(int(self.served[NORMAL, TUMOR]), tn + fp + lost_normal),
            "served_uncertain": _ratio(uncertain, int(self.counts.sum())),
            "true_positive_px": tp,
            "false_positive_px": fp,
            "true_negative_px": tn,
            "false_negative_px": fn,
        }, roc


@dataclass(frozen=True)
class Spread:
    """Over the `patients` for whom the metric is defined; `low` to `high` holds 95 % of means."""

    patients: int
    mean: float | None = None
    sd: float | None = None
    low: float | None = None
    high: float | None = None


def spread(values: Sequence[float | None]) -> Spread:
    defined = np.array([value for value in values if value is not None])
    if len(defined) < 2:
        return Spread(len(defined), float(defined[0]) if len(defined) else None)
    means = np.random.default_rng(0).choice(defined, (BOOTSTRAPS, len(defined))).mean(axis=1)
    low, high = np.quantile(means, (0.025, 0.975)).tolist()
    return Spread(len(defined), float(defined.mean()), float(defined.std(ddof=1)), low, high)


def _roc(normal: Array, tumor: Array) -> Array:
    """Sensitivity at `ROC_POINTS`, from sorted scores. Ties are a straight line, as in AUC."""
    cuts = normal[((1 - ROC_POINTS) * (len(normal) - 1)).round().astype(int)]
    false_share, true_share = (
        np.sort(
            1
            - np.append(scores.searchsorted(cuts, "right"), scores.searchsorted(cuts)) / len(scores)
        )
        for scores in (normal, tumor)
    )
    return np.asarray(np.interp(ROC_POINTS, false_share, true_share))


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
