"""Wavelengths as files store them and as users type them."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from acquisition.cube import MAX_BANDS, SAME_BAND_NM, Wavelengths, checked_wavelengths
from acquisition.errors import InputError, name_bands
from acquisition.units import nanometers_in

NUMBER = r"\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"


def in_nanometers(values: ArrayLike, unit: str = "") -> Wavelengths | None:
    """Stored wavelengths in nm, or None where their unit cannot be known."""
    numbers = np.asarray(values, np.float64).ravel()
    unit = unit.strip().lower()
    if not len(numbers) or not (numbers > 0).all():
        return None
    if unit.startswith("wavenumber"):
        return 1e7 / numbers
    if (factor := nanometers_in(unit)) > 0:
        nm = np.round(numbers * factor, 6)
        return nm if nm.min() >= 100 and nm.max() <= 30_000 else None
    if unit not in ("", "unknown", "<unspecified>"):
        return None
    if numbers.min() >= 150 and numbers.max() <= 2600:
        return numbers
    are_band_numbers = (numbers == np.round(numbers)).all()
    if numbers.min() >= 0.15 and numbers.max() <= 15 and not are_band_numbers:
        return np.round(numbers * 1e3, 6)
    return None


def from_band_names(names: Sequence[str]) -> Wavelengths | None:
    """Wavelengths from names such as "550 nm" or "550.5"."""
    with_unit = [re.findall(rf"({NUMBER})[ _]?(?:nm|nanomet)", name, re.I) for name in names]
    if names and all(len(found) == 1 for found in with_unit):
        return in_nanometers([found[0] for found in with_unit], "nm")
    if all(re.fullmatch(NUMBER, name.strip()) for name in names):
        return in_nanometers(list(names))
    return None


def spaced(start_nm: float, stop_nm: float, step_nm: float) -> Wavelengths:
    """From start to stop, both included where the step reaches stop."""
    if not (step_nm > 0 and 0 <= (stop_nm - start_nm) / step_nm < MAX_BANDS):
        raise InputError(
            f"{start_nm:g} to {stop_nm:g} nm in steps of {step_nm:g} is not a range of 1 to "
            f"{MAX_BANDS} bands. Give an ascending range, such as 450 to 950 in steps of 5."
        )
    count = int((stop_nm - start_nm) / step_nm + 1e-6) + 1
    return np.round(start_nm + step_nm * np.arange(count, dtype=np.float64), 6)


def from_user(given: ArrayLike | str | PathLike[str]) -> Wavelengths:
    """Numbers in nm, "450:950:5", "450,500,550", or a text file that lists them."""
    if not isinstance(given, str | PathLike):
        return checked_wavelengths(given)
    text = str(given)
    if not re.fullmatch(r"[\d\s.,;:]+", text):
        if not Path(text).is_file():
            raise InputError(
                f"`wavelengths` {text} is no range (450:950:5), list (450,500,550) or file."
            )
        lines = Path(text).read_text("utf-8-sig", "replace").splitlines()
        text = "\n".join(line for line in lines if re.match(r'\s*"?[\d.]', line))
    return parse_list(text)


def require_agreement(stated: Wavelengths | None, given: Wavelengths) -> None:
    if stated is not None and (
        len(stated) != len(given) or np.abs(stated - given).max() > SAME_BAND_NM
    ):
        raise InputError(
            f"It states its own wavelengths ({name_bands(stated)}), and `wavelengths` gives others "
            "or another order. Use `hypersweep convert` to give each file the right ones."
        )


def parse_list(text: str) -> Wavelengths:
    if span := re.fullmatch(rf"\s*({NUMBER}):({NUMBER}):({NUMBER})\s*", text):
        return checked_wavelengths(spaced(*map(float, span.groups())))
    words = re.findall(r'[^\s,;"]+', text)
    if "\n" in text.strip() and re.search(r"\d,\d", text) and "." not in text:
        raise InputError(
            "The wavelength list has commas between digits on several lines, which may be "
            "decimal commas. Write one wavelength per line, with a decimal point."
        )
    return checked_wavelengths(words)
