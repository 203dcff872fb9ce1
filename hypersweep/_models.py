"""Classifying."""

from inference.models.model import Model, load_model
from inference.results.result import Result
from inference.stream import Stream

__all__ = ["Model", "Result", "Stream", "load_model"]
