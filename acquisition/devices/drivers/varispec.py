"""CRi VariSpec filters. Every byte is echoed; set commands are silent even when they fail."""

import re
import time

from pydantic import Field

from acquisition.devices.contracts import Identity, TunableFilter, Tuning
from acquisition.devices.drivers.serial_device import SerialDevice, SerialOptions, confirmed, parsed
from acquisition.errors import DeviceError, LinkError

ESCAPE = b"\x1b"
INITIALIZED, EXERCISED, HAS_ERROR = 0x01, 0x02, 0x20
NUMBER = r"\d+(?:\.\d*)?"
# The maker states 50 ms for the VIS model, but 72 ms has been measured; the slowest need 150.
SETTLE_MS_BY_RANGE = {(400.0, 720.0): 75.0}
SLOWEST_SETTLE_MS = 150.0
ERRORS = {
    4: "it is not initialized",
    8: "its drive calculation failed",
    12: "the wavelength is out of range",
    13: "its drive level is out of range",
}


class VariSpec(SerialDevice, TunableFilter):
    NAME = "VariSpec filter"
    BAUDS = (115200, 9600)

    class Options(SerialOptions):
        settle_ms: float | None = Field(None, ge=0, le=10_000)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        known = SETTLE_MS_BY_RANGE.get(self.range_nm, SLOWEST_SETTLE_MS)
        self.settle_ms = known if options.settle_ms is None else options.settle_ms

    def not_ready(self) -> str | None:
        return self._retrying(self._prepare)

    def tune(self, nm: float) -> Tuning:
        self._check_range(nm, self.range_nm)
        return self._retrying(lambda: self._tune(nm))

    def recalibrate(self) -> None:
        """The filter corrects for its temperature only when told to, and 3 °C detune it."""

        def correct_for_temperature() -> None:
            self._send("I 0")
            self._wait_until_idle(self._deadline())

        self._retrying(correct_for_temperature)

    def _connect(self) -> Identity:
        if self._is_busy():
            self._wait_until_idle(time.perf_counter() + 120)
        # Another program may have left any reply format, and one of them answers this command.
        self._send("B 0")
        self._drain()
        self._send("G 0")  # The sync input is live at power-up, and would retune mid-sweep.
        self._send("R 1")
        version = parsed(rf"(\d+) +({NUMBER}) +({NUMBER}) +(\d+)", self._query("V"))
        parsed(re.escape(version[0]), self._query("V"))  # A garbled digit would pass otherwise.
        self.range_nm = (float(version[2]), float(version[3]))
        return Identity("CRi VariSpec", version[4])

    def _resynchronize(self) -> None:
        # ESC would also abort a start-up that is under way; `_prepare` then begins it again.
        self._line.write(ESCAPE)
        self._drain()

    def _prepare(self) -> str | None:
        if self._is_busy():
            return "initializing"
        status = self._status()
        if not status & EXERCISED:
            self._send("E 3")
            return "exercising its crystals"
        if not status & INITIALIZED:
            self._send("I 1")
            return "initializing"
        return None

    def _tune(self, nm: float) -> Tuning:
        self._send(f"W {nm:.2f}")
        # The crystals only start to settle when the electronics are done.
        self._wait_until_idle(self._deadline())
        settled_at = time.perf_counter() + self.settle_ms / 1e3
        reported = self._query("W")
        if self._status() & HAS_ERROR:
            code = int(parsed(r"\d+", self._query("R"))[0])
            self._send("R 1")
            if code in ERRORS:
                raise DeviceError(
                    f"The {self.NAME} refused {nm:g} nm: {ERRORS[code]} (error {code}). "
                    "Run `hypersweep doctor`, or switch the filter off and on."
                )
            raise LinkError(f"stored error {code}")
        return Tuning(confirmed(float(parsed(NUMBER, reported)[0]), nm), settled_at)

    def _wait_until_idle(self, deadline: float) -> None:
        while self._is_busy():
            if time.perf_counter() > deadline:
                raise LinkError("stays busy")
            time.sleep(0.0005)

    def _is_busy(self) -> bool:
        return parsed("[<>]", self._immediate(b"!"))[0] == "<"

    def _status(self) -> int:
        status = ord(self._immediate(b"@"))
        if status & 0xD0 != 0x40:
            raise LinkError(f"sent the impossible status {status:#x}")
        return status

    def _immediate(self, command: bytes) -> str:
        self._echoed(command)
        return self._line.read_exactly(1, self._deadline()).decode("latin-1")

    def _send(self, command: str) -> None:
        self._echoed(command.encode() + b"\r")

    def _echoed(self, sent: bytes) -> None:
        self._line.write(sent)
        if (echo := self._line.read_exactly(len(sent), self._deadline())) != sent:
            raise LinkError(f"echoed {echo!r} for {sent!r}")

    def _query(self, letter: str) -> str:
        """The value alone: units differ in the letter's case and in the padding."""
        self._send(f"{letter} ?")
        reply = self._line.read_until(b"\r", self._deadline()).decode("latin-1")
        return parsed(rf"(?i){letter}? *(.*?) *\r", reply)[1]
