"""Lining up white and dark references with a capture, and refusing those that do not fit."""

from typing import Any

import numpy as np

from acquisition.arrays.lazy import Array, CubeData, sample_grid, tiles
from acquisition.cube import Cube, CubeInfo, Role, Wavelengths, find_bands
from acquisition.errors import BadReferenceError, InputError, name_bands
from acquisition.files import read_cube

SAMPLE_GRID = (24, 32)
LIT_ABOVE_NOISE = 5.0
MOST_SATURATED_SHARE = 0.02
EXPOSURE_TOLERANCE = 0.005


class References:
    """White and dark data of the capture's own shape, and the levels that decide validity.

    `floor` is the least white - dark per band that counts as lit. A value is saturated from
    `saturation` up, or when it equals `plateau`, a clipping level inferred from the data.
    """

    def __init__(
        self,
        white: Cube,
        dark: Cube | Array,
        wavelengths: Wavelengths,
        frame_shape: tuple[int, int],
        capture: CubeInfo,
        line_scan: bool = False,
    ) -> None:
        if not isinstance(white, Cube):
            raise InputError("white must be a Cube: use hs.Cube(data, wavelengths).")
        if not isinstance(dark, Cube):
            frames = np.asarray(dark)[None] if np.ndim(dark) == 2 else np.asarray(dark)
            dark = Cube(frames, white.wavelengths[: len(frames)])
        self.wavelengths = wavelengths
        self.simulated = white.simulated or dark.simulated
        self._names = {"white": _title("white", white), "dark": _title("dark", dark)}
        white = _with_bands("white", white, wavelengths).crop(capture.region)
        dark = _with_bands("dark", dark, wavelengths).crop(capture.region)
        described = {"the capture": capture, self._names["white"]: white.info}
        _check_settings(described | {self._names["dark"]: dark.info}, wavelengths)
        self.tile_reflectance = np.array(white.info.tile_reflectance or 1.0)

        known = capture.saturation or white.info.saturation
        self.saturation: float = known or _type_limit(white.data.dtype)
        self._white_sample = sample_grid(white.data, *SAMPLE_GRID).astype(np.float32)
        self._dark_sample = sample_grid(dark.data, *SAMPLE_GRID).astype(np.float32)
        self.plateau = np.nan if known else clipping_level(self._white_sample)
        self._infers_clipping = not known
        self.white = self._with_shape("white", white, frame_shape, line_scan)
        self.dark = self._with_shape("dark", dark, frame_shape, line_scan)

        self.floor = np.broadcast_to(LIT_ABOVE_NOISE * _noise(self._dark_sample), len(wavelengths))
        self._white_level = _levels(self._white_sample, 0.75)
        self._dark_level = np.broadcast_to(_levels(self._dark_sample), len(wavelengths))
        self._span = self._white_level - self._dark_level
        self._lit = self._span > self.floor
        self._check_light()

    def require_lit(self) -> None:
        """Classification needs every band: one that is dark throughout would void all pixels."""
        if not self._lit.all():
            raise BadReferenceError(
                f"There is no light in {self._names['white']} at "
                f"{name_bands(self.wavelengths[~self._lit])}, which the model needs. Retake it "
                "with longer exposures, or train a model without those bands."
            )

    def check_capture(self, raw: Cube) -> None:
        """Catch mix-ups that only the values show, in files that do not say what they are."""
        if raw.info.kind == "raw" and not self._infers_clipping:
            return
        sample = sample_grid(raw.data, *SAMPLE_GRID).astype(np.float32)
        if self._infers_clipping and (level := clipping_level(sample)) > self._white_level.max():
            self.saturation = min(self.saturation, level)
        level = _levels(sample)[self._lit]
        white, dark = self._white_level[self._lit], self._dark_level[self._lit]
        name = raw.name or "The capture"
        if raw.data.dtype.kind == "f" and np.median(level) < 1.5 and np.median(white) > 20:
            raise InputError(
                f"{name} holds values near {np.median(level):.2g}, so it is reflectance already. "
                "Leave out the white and dark references."
            )
        typical = np.median((level - dark) / (white - dark))
        if typical > 1.2:
            raise BadReferenceError(
                f"{name} is {typical:.1f} times as bright as {self._names['white']}. They are "
                "swapped, or their exposures differ; check the files or retake the white."
            )
        if typical < -0.05:
            raise BadReferenceError(
                f"{name} is darker than {self._names['dark']}. They are swapped, or light "
                "reached the dark; check the files or retake the dark."
            )

    def _is_saturated(self, values: Array) -> Array:
        return np.asarray((values >= self.saturation) | (values == self.plateau))

    def _check_light(self) -> None:
        white, dark = self._names["white"], self._names["dark"]
        if (self._span < -self.floor).mean() > 0.5:
            raise BadReferenceError(
                f"The white and dark references are swapped: {dark} is brighter than {white}."
            )
        saturated = self._is_saturated(self._white_sample).sum(axis=(1, 2))
        too_many = saturated > max(4, MOST_SATURATED_SHARE * self._white_sample[0].size)
        if too_many.any():
            raise BadReferenceError(
                f"The sensor is saturated in {white} at {name_bands(self.wavelengths[too_many])}. "
                "Retake the references and the capture with shorter exposures."
            )
        if not self._lit.any():
            raise BadReferenceError(
                f"There is no more light in {white} than in {dark}. Check the files, or turn the "
                "lamp on, put the white tile in the field and retake the white."
            )
        stray, span = (self._dark_level - self._dark_level.min())[self._lit], self._span[self._lit]
        varies = len(span) > 4 and span.std() > 0 and stray.std() > 0
        if varies and np.median(stray / span) > 0.05 and np.corrcoef(stray, span)[0, 1] > 0.95:
            raise BadReferenceError(
                f"Lamp light reached {dark}: it follows the white's spectrum. Close the shutter "
                "or cap the lens, and retake the dark."
            )

    def _with_shape(
        self, role: Role, cube: Cube, frame_shape: tuple[int, int], line_scan: bool
    ) -> CubeData:
        bands, rows, cols = cube.shape
        shape = (len(self.wavelengths), *frame_shape)
        if cols != frame_shape[1] or (rows not in (1, frame_shape[0]) and not line_scan):
            cure = "Retake it with the capture's region and binning."
            if cols == frame_shape[1]:
                cure += " For a push-broom camera, give `line_scan` to average it over its lines."
            raise BadReferenceError(
                f"The shape of {self._names[role]} is {rows} x {cols} pixels, but the capture's "
                f"is {frame_shape[0]} x {frame_shape[1]}. {cure}"
            )
        if line_scan and rows > 1:
            line = np.zeros((bands, 1, cols))
            for tile in tiles(cube.data):
                part = cube.data[tile]
                # One saturated line spoils the column; an average would hide that.
                line[tile[0], 0] += part.sum(axis=1, dtype=np.float64) / rows
                line[tile[0], 0] += np.where(self._is_saturated(part).any(axis=1), np.inf, 0)
            return np.broadcast_to(line.astype(np.float32), shape)
        return cube.data if cube.shape == shape else np.broadcast_to(np.asarray(cube.data), shape)


def recorded_references(
    raw: Cube, white: Cube | None, dark: Cube | Array | None
) -> tuple[Cube | None, Cube | Array | None]:
    """The given references, or else those that a stored capture was taken with."""
    if not isinstance(raw, Cube):
        raise InputError("Give a Cube: hs.read_cube(path) or hs.Cube(data, wavelengths).")
    name = raw.name or "The cube"
    if raw.info.kind in ("white", "dark"):
        raise BadReferenceError(
            f"{name} is a {raw.info.kind} reference, not a specimen. The files may be swapped."
        )
    if raw.info.kind == "reflectance" and not (white is None and dark is None):
        raise InputError(f"{name} is calibrated already. Leave out the white and dark references.")
    if white is None and "white" in raw.references:
        white = read_cube(raw.references["white"])
    if dark is None and "dark" in raw.references:
        dark = read_cube(raw.references["dark"])
    return white, dark


def clipping_level(sample: Array) -> float:
    """Where a sensor of unknown depth clips: a pile-up at the top, else the next full scale."""
    values = sample[np.isfinite(sample)]
    if not values.size or (top := float(values.max())) <= 2 or top != round(top):
        return np.nan
    _, counts = np.unique(values, return_counts=True)
    is_noisy = len(counts) >= 64
    if is_noisy and counts[-1] >= max(16, 10 * counts[-6:-1].max()):
        return top
    return next((2.0**bits - 1 for bits in (8, 10, 12, 14, 16) if 2**bits > top), np.nan)


def _title(role: Role, cube: Cube) -> str:
    return f"the {role} reference" + (f" {cube.name}" if cube.name else "")


def _type_limit(dtype: np.dtype[Any]) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "ui" else np.inf


def _with_bands(role: Role, cube: Cube, wavelengths: Wavelengths) -> Cube:
    if cube.info.kind not in (None, role):
        raise BadReferenceError(
            f"The file given as {_title(role, cube)} is a {cube.info.kind} cube. "
            "The files may be swapped."
        )
    if role == "dark" and len(cube.wavelengths) == 1:
        return cube
    found = find_bands(cube.wavelengths, wavelengths)
    if (found < 0).any():
        raise BadReferenceError(
            f"The wavelengths of {_title(role, cube)} do not match the capture's: it lacks "
            f"{name_bands(wavelengths[found < 0])}. Retake it with the capture's range and step."
        )
    return cube.take(found)


def _check_settings(described: dict[str, CubeInfo], wavelengths: Wavelengths) -> None:
    for first, second in ((0, 1), (0, 2), (1, 2)):
        (name, one), (other_name, other) = (list(described.items())[i] for i in (first, second))
        if one.exposure_ms and other.exposure_ms:
            ours, theirs = np.broadcast_arrays(one.exposure_ms, other.exposure_ms)
            differs = np.abs(ours / theirs - 1) > EXPOSURE_TOLERANCE
            if differs.any():
                band = differs.argmax()
                raise BadReferenceError(
                    f"The exposure of {other_name} is {theirs[band]:g} ms at "
                    f"{wavelengths[band]:g} nm, but that of {name} is {ours[band]:g} ms. "
                    "Retake them with the same exposures."
                )
        ours_all, theirs_all = ({"region": i.region, **i.settings} for i in (one, other))
        for setting, value in ours_all.items():
            if value is not None and theirs_all.get(setting) not in (None, value):
                raise BadReferenceError(
                    f"The {setting} of {other_name} is {theirs_all[setting]}, but that of {name} "
                    f"is {value}. Retake them with the same settings."
                )


def _levels(sample: Array, quantile: float = 0.5) -> Array:
    """A quantile per band that passes over NaN, which sorts last."""
    ordered = np.sort(sample.reshape(len(sample), -1), axis=1)
    count = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    return np.asarray(ordered[np.arange(len(ordered)), (count * quantile).round().astype(int)])


def _noise(dark: Array) -> Array:
    """A robust standard deviation per band, from differences between pixels."""
    flat = dark.reshape(len(dark), -1)
    if flat.shape[1] < 2:
        return np.zeros(len(dark))
    return np.asarray(np.nan_to_num(_levels(np.abs(np.diff(flat)))) * 1.4826 / np.sqrt(2))
