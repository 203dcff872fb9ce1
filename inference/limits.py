"""Limits that `--help` and the model file both know, so nothing is imported here."""

MOST_SUPERPIXELS = 100_000
