"""Fitting a method to a cohort: its options, steps, networks, export and workers."""
