"""Frames in, in any order; a mask out as soon as the last one has arrived."""

import threading
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from acquisition.arrays.lazy import Array, contiguous, is_by_rows, sample_grid
from acquisition.cube import (
    Cube,
    CubeInfo,
    Wavelengths,
    check_layout,
    checked_wavelengths,
    find_bands,
)
from acquisition.errors import InputError, name_bands
from inference.calibration.references import SAMPLE_GRID
from inference.calibration.resampling import resampling
from inference.measuring.one_pass import Accumulator
from inference.results.result import Result
from inference.specimen import Capture, require_scale, scale_of

if TYPE_CHECKING:
    from inference.models.model import Model

LEAST_BANDS_TO_PEEK = 3
Reference = TypeVar("Reference")


class Stream:
    """Made by `Model.stream`. One thread may push while another peeks."""

    def __init__(
        self,
        model: "Model",
        white: Cube | None,
        dark: Cube | Array | None,
        wavelengths: Wavelengths | None,
        info: CubeInfo,
    ) -> None:
        if wavelengths is None:
            wavelengths = white.wavelengths if isinstance(white, Cube) else model.wavelengths
        self.wavelengths = np.sort(checked_wavelengths(wavelengths))
        self._model, self._info = model, info
        self._white, self._dark = _in_frames(white), _in_frames(dark)
        self._needed = self.wavelengths[resampling(self.wavelengths, model.wavelengths).used]
        self._received = np.zeros(len(self._needed), bool)
        self._samples: dict[int, Array] = {}
        self._lock = threading.Lock()
        self._busy_s = 0.0
        self._result: Result | None = None
        self._state: tuple[Capture, Accumulator] | None = None
        if white is not None or dark is not None:
            require_scale("reflectance", model.scale, "A calibrated sweep")
            self._start(white.shape[1:] if isinstance(white, Cube) else (1, 1))

    @property
    def missing(self) -> Wavelengths:
        """The wavelengths that `finish` still needs."""
        return self._needed[~self._received]

    def push(self, nm: float, frame: ArrayLike) -> None:
        """Add a (rows, cols) frame. It is not kept, so its buffer may be reused."""
        started = perf_counter()
        pixels = np.asarray(frame)
        if pixels.ndim != 2:
            raise InputError(f"A frame must be (rows, cols), not {pixels.shape}.")
        check_layout((1, *pixels.shape), pixels.dtype)
        if not find_bands(self.wavelengths, nm)[0] >= 0:
            raise InputError(
                f"{nm:g} nm is not one of this stream's wavelengths "
                f"({name_bands(self.wavelengths)}). Open the stream with the sweep's wavelengths."
            )
        band = int(find_bands(self._needed, nm)[0])
        if band < 0:
            return
        with self._lock:
            if self._received[band]:
                raise InputError(f"A frame at {nm:g} nm was pushed already. Push each band once.")
            if self._white is None and self._model.scale == "reflectance":
                require_scale(scale_of(pixels[::8, ::8]), "reflectance", f"The frame at {nm:g} nm")
            capture, accumulator = self._state or self._start(pixels.shape)
            if pixels.shape != capture.frame_shape:
                others = "earlier frames" if self._white is None else "references"
                raise InputError(
                    f"The frame at {nm:g} nm has shape {pixels.shape}, but the {others} have "
                    f"{capture.frame_shape}. Use one region for all."
                )
            bands, rows = slice(band, band + 1), slice(0, len(pixels))
            block = capture.calibration.block(pixels[None], bands, rows)
            accumulator.add(block, bands, rows)
            if self._model.card.features.needs_frames:
                self._keep(capture, band, block.raw[0])
            self._samples[band] = sample_grid(pixels[None], *SAMPLE_GRID)[0]
            self._received[band] = True
            self._busy_s += perf_counter() - started

    def peek(self) -> Result:
        """A provisional result. Missing bands are estimated from those that have arrived."""
        with self._lock:
            known = self._known_model_bands()
            if self._state is None or known.sum() < LEAST_BANDS_TO_PEEK:
                raise InputError(
                    f"A provisional mask needs {LEAST_BANDS_TO_PEEK} bands. Push more frames."
                )
            measured = self._state[0].measured(self._state[1])
            seen, reasons = measured.spectra[known], measured.reasons.copy()
            totals = measured.sums[:, :1].copy()
        spectra = self._model.card.tissue.complete(seen, known)
        so_far = replace(measured, spectra=spectra, reasons=reasons, sums=totals)
        return self._model.conclude_early(so_far, known)

    def finish(self) -> Result:
        """The same result as `Model.classify` gives for these frames."""
        with self._lock:
            if self._state is None or len(self.missing):
                raise InputError(
                    f"The sweep is not complete: {name_bands(self.missing)} did not arrive. "
                    "Push those frames, or call peek() for a provisional mask."
                )
            if self._result is None:
                capture, accumulator = self._state
                if capture.references:
                    samples = np.stack([self._samples[band] for band in sorted(self._samples)])
                    capture.references.check_capture(Cube(samples, self._needed, capture.info))
                self._result = self._model.conclude(capture.measured(accumulator), self._busy_s)
            return self._result

    def _start(self, frame_shape: tuple[int, ...]) -> tuple[Capture, Accumulator]:
        model = self._model
        capture = Capture(
            model.wavelengths,
            self.wavelengths,
            (frame_shape[0], frame_shape[1]),
            self._info,
            self._white,
            self._dark,
            model.scale,
            model.card.patient_gain,
        )
        accumulator = capture.accumulator(model.weights)
        accumulator.blocks[:] = 0
        self._state = capture, accumulator
        return self._state

    def _keep(self, capture: Capture, band: int, pixels: Array) -> None:
        kept = capture.raw
        if not isinstance(kept, np.ndarray):
            kept = np.zeros((len(self._needed), *pixels.shape), pixels.dtype)
        capture.raw = kept = kept.astype(np.result_type(kept, pixels), copy=False)
        kept[band] = pixels

    def _known_model_bands(self) -> Array:
        matrix = self._state[0].resampling.matrix if self._state else None
        if matrix is None:
            return self._received.copy()
        return np.asarray(~matrix[:, ~self._received].any(axis=1))


def _in_frames(reference: Reference) -> Reference | Cube:
    """One frame of a reference that lies by rows would cost a pass over all of it."""
    if not (isinstance(reference, Cube) and is_by_rows(reference.data)):
        return reference
    data = contiguous(np.asarray(reference.data))
    return Cube(data, reference.wavelengths, reference.info, name=reference.name)
