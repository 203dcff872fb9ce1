"""Training and validation."""

from inference.cohorts.case import Case
from inference.evaluation.validation import evaluate
from inference.training.train import train

__all__ = ["Case", "evaluate", "train"]
