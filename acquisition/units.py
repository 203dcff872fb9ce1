"""Units of length, as the formats spell them."""

import math
import re

NANOMETERS_PER_UNIT = {
    r"nm|nanomet(er|re)s?": 1.0,
    r"[uµμ]m|microns?|micromet(er|re)s?": 1e3,
    r"mm|millimet(er|re)s?": 1e6,
    r"cm|centimet(er|re)s?": 1e7,
    r"m|met(er|re)s?": 1e9,
    r"angstroms?|å": 0.1,
}


def nanometers_in(unit: str) -> float:
    """NaN for a unit that is not known."""
    spelled = unit.strip().lower()
    return next(
        (nm for name, nm in NANOMETERS_PER_UNIT.items() if re.fullmatch(name, spelled)), math.nan
    )


def pixel_size_mm(*sides: tuple[float, str]) -> float | None:
    """From a pixel's width and height, each with its unit. None unless it is known and square."""
    width, height = (size * (nanometers_in(unit) / 1e6) for size, unit in sides)
    return width if width == height > 0 else None
