"""The last stage of training: fit and export the classifier, and validate it beside that."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from acquisition.errors import InputError
from acquisition.progress import Progress, quietly
from inference.features.base import Examples
from inference.models import model_file
from inference.models.model import Model
from inference.results.validation import LEAST_PATIENTS
from inference.training.export import checked_export, quantized, unseen_inputs
from inference.training.held_out import can_hold_out, held_out_scores, threshold_for, validation_of
from inference.training.method import Method
from inference.training.preprocessing import Preprocessing, require_every_class
from inference.training.processes import run_apart
from inference.training.recipe import Recipe, Run, TrainingSet


def finish(
    prepared: Preprocessing, entries: Sequence[tuple[str, Examples]], method: Method, run: Run
) -> Model:
    """`entries` are each specimen's patient and examples. PyTorch never loads in the caller."""
    card, training, recipe = prepared.card, prepared.training_set(entries), method.recipe
    require_every_class(training.classes, training.labels, "examples")
    sensitivity = method.options.sensitivity
    can_validate = bool(card.field) and card.training_patients >= LEAST_PATIENTS
    holds_out = (can_validate or bool(sensitivity)) and can_hold_out(training)
    if sensitivity and not holds_out:
        raise InputError("`sensitivity` needs at least 3 training patients with tumor.")
    stop = threading.Event()
    where = partial(_where, recipe, replace(run, threads=max(1, run.threads - holds_out)), stop)
    with ThreadPoolExecutor(1) as beside:
        try:
            scoring = holds_out and beside.submit(
                where, partial(held_out_scores, training, recipe, prepared.patient_gains), False
            )
            graph, notes = where(partial(_fit_and_export, training, recipe), True)
            scored = scoring.result() if scoring else []
        finally:
            stop.set()
    decision = card.decision
    if sensitivity:
        decision = decision.model_copy(update={"threshold": threshold_for(sensitivity, scored)})
        notes.append(f"Threshold for {sensitivity:.0%} sensitivity on training patients.")
    if recipe.quantize:
        graph, note = run_apart(_quantized, graph, training, decision.threshold)
        notes.append(note)
    validation = validation_of(scored, decision.threshold) if can_validate and scored else None
    final = card.model_copy(update={"decision": decision, "notes": notes, "validation": validation})
    return Model(model_file.serialize(graph, final))


def _where(
    recipe: Recipe, run: Run, stop: threading.Event, work: Callable[[Run], Any], is_followed: bool
) -> Any:
    """A network's work goes to a worker process. Only the final fit is followed and resumed."""
    silent = replace(run, progress=quietly, checkpoints=run.checkpoints if is_followed else None)

    def reporting(progress: Progress) -> Any:
        return work(replace(silent, progress=progress))

    progress = run.progress if is_followed else quietly
    if recipe.needs_torch:
        return run_apart(reporting, progress=progress, cancel=stop)
    return reporting(progress)


def _fit_and_export(training: TrainingSet, recipe: Recipe, run: Run) -> tuple[bytes, list[str]]:
    trained = recipe.fit(training, run)
    if training.features.is_image:
        inputs = training.examples[0].x[:1, :, ::-1].copy()
    else:
        inputs = unseen_inputs(training.rows)
    graph = checked_export(trained, inputs, training.features)
    return graph.SerializeToString(), list(trained.notes)


def _quantized(
    graph: bytes, training: TrainingSet, threshold: float, progress: Progress
) -> tuple[bytes, str]:
    rows = training.on_the_bench(training.rows, np.random.default_rng(0))
    return quantized(graph, rows, threshold, training.features)
