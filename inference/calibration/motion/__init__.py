"""Calibrated frames in the reference pose. `acquisition.motion` finds where each band lay."""
