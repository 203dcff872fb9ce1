"""Labelled specimens to learn from: cases, their splits, and truth from fluorescence."""
