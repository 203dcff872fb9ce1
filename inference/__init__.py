"""Calibration, the frame stream, superpixels, methods, model files and training."""
