"""A method as the user chose it: its name and its options, both checked."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from acquisition.errors import InputError, explain
from inference.training.catalog import METHODS, PLAIN_METHOD
from inference.training.options import TrainingOptions
from inference.training.recipe import Recipe

_OPTIONS = TypeAdapter(TrainingOptions)


@dataclass(frozen=True)
class Method:
    name: str
    options: TrainingOptions

    @classmethod
    def chosen(cls, name: str, options: Mapping[str, Any]) -> Self:
        if name not in METHODS:
            raise InputError(f"There is no `method` '{name}'. Choose from {', '.join(METHODS)}.")
        try:
            method = cls(name, _OPTIONS.validate_python(options))
        except ValidationError as error:
            raise InputError(f"A training setting is not valid: {explain(error)}.") from None
        if method.recipe.needs_torch and not has_torch():
            raise InputError(
                f"Training '{name}' needs PyTorch. Install the 'train' extra (in the project's "
                f'folder: pip install ".[train]"), or choose `method` {PLAIN_METHOD}.'
            )
        return method

    @property
    def recipe(self) -> Recipe:
        recipe: Recipe = resolve_name(METHODS[self.name])(self.options)
        return recipe


def split_options(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The training options, and the rest, which say how to read the cohort."""
    names = {field.name for field in fields(TrainingOptions)}
    training = {name: value for name, value in given.items() if name in names}
    return training, {name: value for name, value in given.items() if name not in names}


def has_torch() -> bool:
    return all(find_spec(name) for name in ("torch", "onnxscript", "safetensors"))
