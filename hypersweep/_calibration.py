"""Calibrating, which needs no model."""

from inference.reasons import Reason
from inference.specimen import calibrate

__all__ = ["Reason", "calibrate"]
