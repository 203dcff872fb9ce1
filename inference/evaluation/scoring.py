"""One fold of one method: train, export, and score the held-out patients as the service would."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acquisition.annotations.classes import NORMAL, NOT_ASSESSED, TUMOR
from acquisition.arrays.lazy import Array
from acquisition.errors import InputError
from inference.cohorts.case import Case
from inference.evaluation.metrics import Tally
from inference.features.base import Examples
from inference.models.model import Model
from inference.training.finishing import finish
from inference.training.method import Method
from inference.training.preprocessing import Preprocessing
from inference.training.recipe import Run

ADAPTED = "+patient"
THUMBNAIL_WIDTH = 220


@dataclass(frozen=True, eq=False)
class PatientScore:
    """`masks` are thumbnails, in the order of the patient's specimens."""

    method: str
    patient: str
    group: str
    metrics: dict[str, float | None]
    roc: Array | None
    masks: list[Array]
    notes: list[str]


def thumbnail(image: Array) -> Array:
    step = max(1, round(image.shape[-1] / THUMBNAIL_WIDTH))
    return image[..., ::step, ::step].copy()


def run_fold(
    name: str,
    method: Method,
    prepared: Preprocessing,
    entries: Sequence[tuple[str, Examples]],
    held_out: Sequence[Case],
    for_patient: bool,
) -> list[PatientScore]:
    model = finish(prepared, entries, method, Run())
    by_patient: dict[str, list[Case]] = {}
    for case in held_out:
        by_patient.setdefault(case.patient, []).append(case)
    return [
        score
        for cases in by_patient.values()
        for score in _score_patient(name, model, cases, for_patient)
    ]


def _score_patient(
    name: str, model: Model, cases: list[Case], for_patient: bool
) -> list[PatientScore]:
    truths = [case.truth(case.open().cube.shape[1:]).mask for case in cases]
    models: dict[str, Model | None] = {name: model}
    if for_patient:
        # Both rows leave the reference out, so that they are scored on the same pixels.
        models[name + ADAPTED] = _adapt(model, cases, truths)
    scores = []
    for label, used in models.items():
        tally, masks = Tally(), []
        for case, truth in zip(cases, truths, strict=True):
            if used:
                result = used.classify_specimen(case.open())
                tally.add(result, truth)
            masks.append(thumbnail(result.mask if used else np.full_like(truth, NOT_ASSESSED)))
        first = cases[0]
        scores.append(
            PatientScore(
                label, first.patient, first.group, *tally.metrics(), masks, model.card.notes
            )
        )
    return scores


def _adapt(model: Model, cases: list[Case], truths: list[Array]) -> Model | None:
    """Adapt to an all-normal specimen, or else to the top third of the largest normal area.
    What is used is removed from `truths`. None if the patient has no usable normal tissue.
    """
    areas = [int((truth == NORMAL).sum()) for truth in truths]
    has_spare = sum(area > 0 for area in areas) > 1
    pure = [
        n for n, truth in enumerate(truths) if has_spare and areas[n] and not (truth == TUMOR).any()
    ]
    chosen = pure[0] if pure else int(np.argmax(areas))
    region = truths[chosen] == NORMAL
    if not pure:
        region &= (np.cumsum(region.sum(axis=1)) <= areas[chosen] / 3)[:, None]
    try:
        adapted = model.adapted_to(cases[chosen].open(), region)
    except InputError:
        return None
    truths[chosen] = np.where(region, np.uint8(NOT_ASSESSED), truths[chosen])
    return Model(adapted.content)  # Here the cohort says who is who, and not the files.
