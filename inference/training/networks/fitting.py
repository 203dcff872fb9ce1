"""The training loop, checkpoints and ONNX export that the networks share."""

import hashlib
import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from acquisition.arrays.lazy import Array
from acquisition.disk import publishing
from acquisition.progress import Progress
from inference.methods.base import TrainingOptions
from inference.training.networks import turns

CHECKPOINT_EVERY_S = 10.0


def seeded(build: Callable[[], nn.Module], seed: int) -> nn.Module:
    with turns.alone(), torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = build()
    return network.to("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """torch's threads spin while they wait, so they crawl when other work shares the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if wanted else before)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            torch.set_num_threads(before)


def on_device(network: nn.Module, values: Array) -> Tensor:
    return torch.tensor(np.ascontiguousarray(values)).to(next(network.parameters()).device)


def checkpoint_path(settings: TrainingOptions, *data: Array) -> Path | None:
    """Named by the data and settings, so that only the same run ever resumes from it."""
    if settings.checkpoints is None:
        return None
    digest = hashlib.sha256(settings.model_dump_json(exclude={"checkpoints"}).encode())
    for values in data:
        digest.update(np.ascontiguousarray(values).data)
    return settings.checkpoints / f"{settings.method}-{digest.hexdigest()[:16]}.npz"


def optimize(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    loss_of_batch: Callable[[np.random.Generator], Tensor],
    steps: int,
    seed: int,
    checkpoint: Path | None,
    progress: Progress,
    anneal: bool = True,
) -> None:
    """Each step draws its batch from its own seed, so a resumed run repeats an unbroken one."""
    first = _restore(checkpoint, network, optimizer) if checkpoint and checkpoint.exists() else 0
    saved_at = time.monotonic()
    for step in range(first, steps):
        if anneal:
            warm_up, left = min(1, 10 * (step + 1) / steps), 1 - step / steps
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * warm_up * left
        with turns.shared():
            optimizer.zero_grad()
            loss_of_batch(np.random.default_rng([seed, step])).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        if checkpoint and time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
            _save(checkpoint, network, optimizer, step + 1)
            saved_at = time.monotonic()
        progress("Training", step + 1, steps)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    network.eval().cpu()


def predictor(scorer: nn.Module) -> Callable[[Array], Array]:
    def predict(x: Array) -> Array:
        with turns.shared(), torch.no_grad():
            batches = torch.split(torch.tensor(np.ascontiguousarray(x, np.float32)), 256)
            return torch.cat([scorer(batch) for batch in batches]).numpy()

    return predict


def export(scorer: nn.Module, example: Array, free_axes: dict[int, str]) -> onnx.ModelProto:
    with turns.alone(), warnings.catch_warnings(action="ignore"):
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        program = torch.onnx.export(
            scorer.eval(),
            (torch.tensor(example),),
            input_names=["features"],
            output_names=["score"],
            dynamic_shapes=(free_axes,),
            verbose=False,
        )
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    # The exporter's stack traces name folders on the training machine.
    parts = graph.graph
    for part in (
        parts,
        *parts.node,
        *parts.input,
        *parts.output,
        *parts.value_info,
        *parts.initializer,
    ):
        part.ClearField("metadata_props")
    return graph


def _save(path: Path, network: nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
    """As plain arrays: torch's own format is a pickle."""
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
    arrays: dict[str, Any] = {name: value.cpu().numpy() for name, value in tensors.items()}
    with publishing(path) as draft:
        np.savez(draft, step=step, **arrays)


def _restore(path: Path, network: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    weights: dict[str, Tensor] = {}
    state: dict[int, dict[str, Tensor]] = {}
    with np.load(path, allow_pickle=False) as saved:
        for key in saved:
            owner, *names = key.split("/")
            if owner == "network":
                weights[names[0]] = torch.tensor(saved[key])
            elif owner == "optimizer":
                state.setdefault(int(names[0]), {})[names[1]] = torch.tensor(saved[key])
        network.load_state_dict(weights)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return int(saved["step"])
