"""Thorlabs Kurios filters. Nothing is echoed; each command ends with the prompt `>`."""

import re
import time
from typing import Literal

from pydantic import Field

from acquisition.devices.contracts import Identity, TunableFilter, Tuning
from acquisition.devices.drivers.serial_device import SerialDevice, SerialOptions, confirmed, parsed
from acquisition.errors import DeviceError

NUMBER = r"(\d+(?:\.\d*)?)"
BANDWIDTHS = {"wide": 2, "medium": 4, "narrow": 8}
STATES = {"0": "initializing", "1": "warming up", "2": None}


class Kurios(SerialDevice, TunableFilter):
    NAME = "Kurios filter"
    BAUDS = (115200,)

    class Options(SerialOptions):
        # No default: switching times are calibrated per head, and the filter cannot be asked.
        settle_ms: float = Field(ge=0, le=10_000)
        bandwidth: Literal["wide", "medium", "narrow"] | None = None

    def __init__(self, options: Options) -> None:
        self.settle_ms, self._bandwidth = options.settle_ms, options.bandwidth
        super().__init__(options)

    def not_ready(self) -> str | None:
        return STATES[self._retrying(lambda: parsed("ST=([012])", self._ask("ST?"))[1])]

    def tune(self, nm: float) -> Tuning:
        self._check_range(nm, self.range_nm)

        def exchange() -> Tuning:
            self._set(f"WL={nm:g}")
            settled_at = time.perf_counter() + self.settle_ms / 1e3
            reported = float(parsed(f"WL={NUMBER}", self._ask("WL?"))[1])
            return Tuning(confirmed(reported, nm), settled_at)

        return self._retrying(exchange)

    def _connect(self) -> Identity:
        name = parsed(r"(THORLABS KURIOS\S*) (SN-\S+).*", self._ask_twice("*IDN?"))
        span = parsed(f"WLmax={NUMBER} WLmin={NUMBER}", self._ask_twice("SP?"))
        self.range_nm = (float(span[2]), float(span[1]))
        self._set("OM=1")
        offered = int(parsed(r"OH=(\d+)", self._ask_twice("OH?"))[1])
        choices = [width for width, code in BANDWIDTHS.items() if offered & code]
        if self._bandwidth not in (None, *choices) or not choices:
            raise DeviceError(
                f"This {self.NAME} offers the bandwidths {choices}, not {self._bandwidth}. "
                "Change `bandwidth` in the rig file."
            )
        # Always set, as it may have been left black. References depend on it, so it is named.
        width = self._bandwidth or choices[-1]
        if int(parsed(r"BW=(\d)", self._ask("BW?"))[1]) != BANDWIDTHS[width]:
            self._set(f"BW={BANDWIDTHS[width]}")
            parsed(f"BW={BANDWIDTHS[width]}", self._ask("BW?"))
        return Identity(f"{name[1]} ({width})", name[2])

    def _resynchronize(self) -> None:
        self._line.write(b"\r")
        self._drain()

    def _set(self, command: str) -> None:
        parsed("", self._ask(command))

    def _ask_twice(self, query: str) -> str:
        """For facts that nothing else confirms, where a garbled digit would pass."""
        return parsed(re.escape(self._ask(query)), self._ask(query))[0]

    def _ask(self, command: str) -> str:
        """The reply's lines, joined by spaces; the byte between them is not documented."""
        self._line.write(command.encode() + b"\r")
        reply = self._line.read_until(b">", self._deadline())[:-1].decode("latin-1")
        return re.sub(r"\s+", " ", reply).strip()
