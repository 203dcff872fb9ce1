"""Validation on held-out patients, and its report."""
