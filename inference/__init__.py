"""Calibration, the frame stream, superpixels, methods, model files and training."""

import os

# ONNX Runtime otherwise reports a device ID and each model that it loads to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
