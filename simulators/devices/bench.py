"""The physical state of a simulated rig: what light reaches the sensor at each moment."""

import time
import zlib
from collections import Counter, deque
from functools import lru_cache, partial
from typing import get_args

import numpy as np

from acquisition.arrays.lazy import Array
from acquisition.cube import Region, Role
from simulators.conditions import STEADY, Conditions, with_witness
from simulators.instrument import Instrument, throughput
from simulators.patients import patient
from simulators.scene import MATERIALS, Scene, SpecimenKind, scene

MOMENTS_PER_EXPOSURE = 5
# Cohorts count their patients from 0, so the rig's patients are never among them.
FIRST_RIG_PATIENT = 2**32


class Motion:
    """A value that takes time to follow its commands, and remembers where it was."""

    def __init__(self, value: float) -> None:
        self.target = value
        self._moves = deque([(-np.inf, 0.0, value, value)], maxlen=64)

    def move(self, target: float, seconds: float) -> None:
        now = time.perf_counter()
        self._moves.append((now, seconds, self.at(now), target))
        self.target = target

    def at(self, moment: float) -> float:
        moves = list(self._moves)
        began, seconds, start, end = next((m for m in moves[::-1] if m[0] <= moment), moves[0])
        if moment >= began + seconds:
            return end
        return float(start + (end - start) * np.sin(np.pi / 2 * (moment - began) / seconds) ** 2)


class Bench:
    """`speed` makes every physical delay that many times shorter.

    Of the `conditions`, the filter's error is in every sweep, and the rest in specimens only.
    """

    def __init__(
        self,
        shape: tuple[int, int] = (1040, 1392),
        bits: int = 12,
        seed: int = 0,
        speed: float = 1.0,
        has_shutter: bool = True,
        conditions: Conditions = STEADY,
        witness: Region | None = None,
    ) -> None:
        self.shape, self.bits, self.seed, self.speed = shape, bits, seed, speed
        self.has_shutter, self.conditions, self.witness = has_shutter, conditions, witness
        self.wavelength = Motion(550.0)
        self.transmission = 1.0
        self.shutter = Motion(0.0 if has_shutter else 1.0)
        self.lamp = 1.0
        self.shift_px, self.is_upset = 0, False
        self._frames_in_view = 0
        self.in_view: Role = "raw"
        self._specimen: tuple[str | None, str | None] = (None, None)
        self._instrument: Instrument | None = None
        self.scene_of = lru_cache(2)(self._build_scene)

    @property
    def scene(self) -> Scene:
        return self.scene_of(*self._specimen)

    def present(self, role: Role, subject: str | None, specimen: str | None) -> None:
        self.in_view, self.shift_px, self._frames_in_view = role, 0, 0
        self.is_upset = False
        if role == "raw":
            self._specimen = (subject, specimen)
            self.scene_of(subject, specimen)

    def warm_up(self) -> None:
        """Compile the kernels and build the scene, so that the first real frame is on time."""
        self.conditions.view(self.scene, 550, 1)
        self.frame(0, 0, 1)

    def frame(self, began: float, ended: float, exposure_ms: float) -> Array:
        """What the sensor collected: a filter that was still moving mixes several wavelengths."""
        self._instrument = self._instrument or Instrument(self.shape, self.bits, self.seed)
        moments = np.linspace(began, ended, MOMENTS_PER_EXPOSURE)
        states = Counter((self.wavelength.at(t), self.shutter.at(t)) for t in moments)
        nominal = self.wavelength.at(began)
        light: Array | float = 0.0
        for (nm, opening), count in states.items():
            share = opening * count / len(moments) * throughput(nm) / throughput(nominal)
            if share:
                light = light + self._view(nm) * float(share * self.lamp * self.transmission)
        self._frames_in_view += 1
        return self._instrument.expose(light, nominal, exposure_ms)

    def _view(self, nm: float) -> Array | float:
        if self.in_view == "raw":
            return self._specimen_at(nm) * self.conditions.illumination(nm)
        # For a dark, the tile stays lit and only the shutter hides it; with none, the cap does.
        if self.in_view == "dark" and not self.has_shutter:
            return 0.0
        tile = with_witness(np.ones(self.shape, np.float32), self.witness) if self.witness else 1.0
        filter_alone = Conditions(wavelength_error_nm=self.conditions.wavelength_error_nm)
        return tile * filter_alone.illumination(nm)

    def _specimen_at(self, nm: float) -> Array:
        view = partial(self.conditions.view, self.scene, nm, self._frames_in_view)
        if self.is_upset:  # It was knocked, and came to lie the other way round.
            return with_witness(view()[::-1, ::-1], self.witness)
        if self.shift_px:  # The specimen slid, and the witness did not.
            return with_witness(np.roll(view(), self.shift_px, axis=1), self.witness)
        return view(self.witness)

    def _build_scene(self, subject: str | None, specimen: str | None) -> Scene:
        """Each subject ID is another patient. Words in the specimen ID choose what is shown."""
        words = (specimen or "").lower()
        kinds: tuple[SpecimenKind, ...] = get_args(SpecimenKind)
        kind: SpecimenKind = next((kind for kind in kinds if kind in words), "interface")
        who = patient(FIRST_RIG_PATIENT + self.seed + zlib.crc32((subject or "").encode()))
        foreign = [name for name in MATERIALS if name in words]
        return scene(who, kind, self.shape, foreign, zlib.crc32(words.encode()))
