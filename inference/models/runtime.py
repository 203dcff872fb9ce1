"""Running a model's graph with onnxruntime, within the shared budget of cores."""

import numpy as np
import onnxruntime

from acquisition.annotations.classes import Classes
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import cores, in_strips
from inference.features.base import Features


class Runtime:
    """Maps float32 inputs to the graph's scores, from 0 to 1.

    Rows go in batches small enough for the cache, a batch per core. onnxruntime itself shares a
    whole image among the cores.
    """

    def __init__(self, content: bytes, features: Features) -> None:
        onnxruntime.disable_telemetry_events()  # In case it was imported before our package.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores() if features.is_image else 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._batch = features.rows_per_batch

    def __call__(self, x: Array) -> Array:
        def run(rows: slice) -> list[Array]:
            starts = range(rows.start, rows.stop, self._batch)
            batches = (np.ascontiguousarray(x[at : at + self._batch], "f4") for at in starts)
            return [self._session.run(["score"], {"features": batch})[0] for batch in batches]

        strips = in_strips(run, len(x), 1000, self._batch)
        return np.concatenate([batch for strip in strips for batch in strip])

    def later_classes(self, x: Array, classes: Classes) -> Array:
        """As a `Classifier` gives them. A graph of two classes scores only the second, and any
        other has the classes on its last axis.
        """
        if not len(x):
            return np.empty((len(classes) - 1, 0), np.float32)
        return self(x)[None] if len(classes) == 2 else np.moveaxis(self(x), -1, 0)[1:]
