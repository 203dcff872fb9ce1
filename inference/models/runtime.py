"""Running a model's graph with onnxruntime, within the shared budget of cores."""

import numpy as np
import onnxruntime

from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import cores, in_strips


class Runtime:
    """Maps float32 inputs to one tumor score each, from 0 to 1.

    Rows go in batches small enough for the cache, a batch per core. With `rows_per_batch` 1 the
    input is one whole image, and onnxruntime shares that among the cores itself.
    """

    def __init__(self, content: bytes, rows_per_batch: int) -> None:
        onnxruntime.disable_telemetry_events()  # In case it was imported before our package.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores() if rows_per_batch == 1 else 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._batch = rows_per_batch

    def __call__(self, x: Array) -> Array:
        if not len(x):
            return np.empty(0, np.float32)

        def run(rows: slice) -> list[Array]:
            starts = range(rows.start, rows.stop, self._batch)
            batches = (np.ascontiguousarray(x[at : at + self._batch], "f4") for at in starts)
            return [self._session.run(["score"], {"features": batch})[0] for batch in batches]

        strips = in_strips(run, len(x), 1000, self._batch)
        return np.concatenate([batch for strip in strips for batch in strip])
