"""Simulated tissue, optics, sensors and devices. Nothing here has met a patient."""
