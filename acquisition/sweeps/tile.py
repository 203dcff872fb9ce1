"""The white tile's certified reflectance curve."""

import hashlib
import re
from pathlib import Path

import numpy as np

from acquisition.cube import Wavelengths
from acquisition.disk import naming
from acquisition.errors import InputError, name_bands


def read_tile(path: Path, wavelengths: Wavelengths) -> tuple[tuple[float, ...], str]:
    """A tile's certified reflectance at these wavelengths, and its identity.

    The file has a wavelength in nm and a reflectance (a fraction or percent) on each line.
    """
    with naming(path):
        text = path.read_text("utf-8-sig", "replace")
        rows = []
        for line in text.splitlines():
            if re.match(r'\s*"?\d', line):
                if re.search(r"\d\"?[;\t ]+\"?\d", line):  # There a comma is a decimal comma.
                    line = line.replace(",", ".")
                rows.append([float(number) for number in re.findall(r"\d+(?:\.\d+)?", line)])
        if not rows or any(len(row) != 2 for row in rows):
            raise InputError("Each line must hold a wavelength in nm and a reflectance.")
        nm, values = np.array(sorted(rows)).T
        values = values / 100 if values.max() > 1.5 else values
        if outside := [w for w in wavelengths if not nm[0] <= w <= nm[-1]]:
            raise InputError(f"The tile's curve does not cover {name_bands(outside)}.")
        if not (0 < values.min() <= values.max() <= 1.5):
            raise InputError("The tile's reflectance must be above 0, and at most 1 or 100 %.")
    identity = f"{path.name} sha256:{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return tuple(np.interp(wavelengths, nm, values).tolist()), identity
