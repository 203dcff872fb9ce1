"""How sharp a frame is."""

import numpy as np

from acquisition.arrays.lazy import Array


def focus_score(pixels: Array, saturation: int) -> float:
    """Contrast over two pixels, in percent of the mean, with the sensor's noise taken out.

    Neighboring steps along an edge correlate, and steps of noise do not.
    """
    rows = pixels[:: max(1, len(pixels) // 256)].astype(np.float32)
    rows[rows >= saturation] = np.nan
    # Capped, so that the rim of a glare spot does not outweigh the field.
    cap = 0.3 * float(pixels[::4, ::4].mean())
    steps = np.clip(rows[:, 1:] - rows[:, :-1], -cap, cap)
    products = steps[:, 2:] * steps[:, :-2]
    if not np.isfinite(products).any():
        return 0.0
    return float(100 * max(float(np.nanmean(products)), 0) ** 0.5 / max(float(np.nanmean(rows)), 1))
