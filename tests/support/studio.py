"""Simulated captures and cohorts, in memory."""

import hypersweep as hs
from acquisition.wavelengths import spaced
from simulators import captures
from simulators.conditions import STEADY
from simulators.instrument import Instrument
from simulators.patients import patient
from simulators.scene import scene

GRIDS = {91: spaced(450, 900, 5), 221: spaced(450, 890, 2), 251: spaced(450, 950, 2)}
SPECIMENS = ("tumor", "normal", "interface")
LABELS = "tumor=1,normal=0"


class Studio:
    """One instrument with its references."""

    def __init__(self, shape, wavelengths, witness=None):
        self.witness = witness
        self.instrument, self.wavelengths = Instrument(shape), wavelengths
        self.white = captures.white(self.instrument, wavelengths, witness)
        self.dark = captures.dark(self.instrument, wavelengths)

    def capture(self, seed, specimen="interface", conditions=STEADY, **options):
        """The raw cube, white, dark, and the scene."""
        view = scene(patient(seed), specimen, self.instrument.shape, **options)
        raw = captures.raw(view, self.instrument, self.wavelengths, conditions, self.witness)
        return raw, self.white, self.dark, view

    def cases(self, seeds, specimens=SPECIMENS):
        shots = [(seed, self.capture(seed, specimen)) for seed in seeds for specimen in specimens]
        return [hs.Case(str(seed), raw, view.truth, w, d) for seed, (raw, w, d, view) in shots]
