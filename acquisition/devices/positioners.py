"""One way to move any device that a step can name: give it a state, and learn when it is there."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from acquisition.devices.contracts import Shutter, TunableFilter

# A filter's state is its wavelength in nm, and a shutter's is whether it is open.
DeviceState = float | bool
OPEN, CLOSED = True, False


@dataclass(frozen=True)
class Arrival:
    """`settled_at` is a `time.perf_counter` value, or None if the move itself waited."""

    settled_at: float | None = None
    reported_nm: float | None = None


class Positioner(ABC):
    """`state` is where the device is known to be, or None."""

    def __init__(self, settle_ms: float = 0.0) -> None:
        self.settle_ms = settle_ms
        self.state: DeviceState | None = None
        self._arrival = Arrival()

    def move_to(self, state: DeviceState) -> Arrival:
        """Start the move, unless the device is known to be there."""
        if state != self.state:
            self.state = None  # A move that fails leaves it unknown.
            self._arrival = self._move(state)
            self.state = state
        return self._arrival

    @abstractmethod
    def _move(self, state: DeviceState) -> Arrival: ...


class FilterPositioner(Positioner):
    def __init__(self, tunable: TunableFilter) -> None:
        super().__init__(tunable.settle_ms)
        self._filter = tunable

    def _move(self, state: DeviceState) -> Arrival:
        tuning = self._filter.tune(state)
        return Arrival(tuning.settled_at, tuning.nm)


class ShutterPositioner(Positioner):
    def __init__(self, shutter: Shutter) -> None:
        super().__init__()
        self._shutter = shutter

    def _move(self, state: DeviceState) -> Arrival:
        self._shutter.set_open(bool(state))
        return Arrival()
