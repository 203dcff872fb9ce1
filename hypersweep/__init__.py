"""Hyperspectral capture and tumor masks. For research only; not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acquisition.cube import Cube, CubeInfo
    from acquisition.errors import HypersweepError, InputError
    from acquisition.files import read_cube, write_cube
    from acquisition.rig.rig import Rig, open_rig
    from hypersweep.client import Client
    from hypersweep.connection import ServiceError
    from inference.calibration.formula import calibrate
    from inference.cohorts.cohort import Case
    from inference.evaluation.validation import evaluate
    from inference.models.model import Model, load_model
    from inference.reasons import Reason
    from inference.results.result import Result
    from inference.stream import Stream
    from inference.training.train import train

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "acquisition.cube": ("Cube", "CubeInfo"),
    "acquisition.errors": ("HypersweepError", "InputError"),
    "acquisition.files": ("read_cube", "write_cube"),
    "acquisition.rig.rig": ("Rig", "open_rig"),
    "hypersweep.client": ("Client",),
    "hypersweep.connection": ("ServiceError",),
    "inference.calibration.formula": ("calibrate",),
    "inference.cohorts.cohort": ("Case",),
    "inference.evaluation.validation": ("evaluate",),
    "inference.models.model": ("Model", "load_model"),
    "inference.reasons": ("Reason",),
    "inference.results.result": ("Result",),
    "inference.stream": ("Stream",),
    "inference.training.train": ("train",),
}

__all__ = [
    "Case",
    "Client",
    "Cube",
    "CubeInfo",
    "HypersweepError",
    "InputError",
    "Model",
    "Reason",
    "Result",
    "Rig",
    "ServiceError",
    "Stream",
    "calibrate",
    "evaluate",
    "load_model",
    "open_rig",
    "read_cube",
    "train",
    "write_cube",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'hypersweep' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
