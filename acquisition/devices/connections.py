"""A rig's connected devices, owned by one program at a time."""

import hashlib
import logging
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from acquisition.devices.contracts import Camera, Device, Identity, Shutter, Stage, TunableFilter
from acquisition.devices.drivers.watchdog import WatchedCamera
from acquisition.errors import DeviceError, RigBusyError
from acquisition.rig.rig_file import DeviceSpec, RigFile


class Devices:
    """Connects on creation. The shutter is closed first: a killed program may have left it open."""

    filter: TunableFilter
    camera: Camera
    shutter: Shutter | None = None
    stage: Stage | None = None

    def __init__(self, rig_file: RigFile) -> None:
        self._file = rig_file
        self._connections = ExitStack()
        self.identities: dict[str, Identity] = {}
        self.is_connected = False
        # Whether the shutter is open; None after a move that failed.
        self._light: bool | None = False
        with ExitStack() as locks:
            for spec in rig_file.devices.values():
                locks.enter_context(owning(spec))
            self.connect()
            self._locks = locks.pop_all()

    @property
    def simulated(self) -> bool:
        return any(identity.simulated for identity in self.identities.values())

    def connect(self) -> None:
        """Connect, or reconnect after a fault. They must be the same devices as before."""
        self.disconnect()
        with ExitStack() as connections:
            for kind in sorted(self._file.devices, key=lambda kind: kind != "shutter"):
                device = connect_device(kind, self._file)
                connections.callback(device.close)
                if self.identities.setdefault(kind, device.identity) != device.identity:
                    raise DeviceError(
                        f"The {kind} is now {device.identity}, but was {self.identities[kind]}. "
                        "Check the cables, or restart hypersweep to use the new device."
                    )
                setattr(self, kind, device)
                if isinstance(device, Shutter):
                    device.set_open(False)
                    self._light = False
            self._connections, self.is_connected = connections.pop_all(), True

    def disconnect(self) -> None:
        self.is_connected = False
        self._connections.close()

    def ensure_connected(self) -> None:
        """Reconnect if a fault, or a cable pulled since the last sweep, broke a connection."""
        if self.is_connected:
            with suppress(DeviceError):
                self.filter.not_ready()
                if self.shutter and self.shutter.is_open():
                    self._light = True
                return
        self.connect()

    def set_light(self, wanted: bool) -> None:
        """Move the shutter, unless it is known to be there."""
        if self.shutter and self._light != wanted:
            self._light = None
            self.shutter.set_open(wanted)
            self._light = wanted

    def close_shutter(self) -> None:
        """Over a new connection if the old one broke. It never raises, as it ends every sweep."""
        if self.is_connected:
            with suppress(DeviceError):
                self.set_light(False)
        if self._light is not False:
            self.disconnect()
            try:
                with closing(connect_device("shutter", self._file)) as shutter:
                    shutter.set_open(False)
                self._light = False
            except DeviceError as error:
                logging.getLogger("hypersweep").warning("The shutter may still be open. %s", error)

    def close(self) -> None:
        self.disconnect()
        self._locks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def connect_device(kind: str, rig_file: RigFile) -> Any:
    spec = rig_file.devices[kind]

    def connect() -> Any:
        device: Device = spec.driver(spec.options)
        return device

    if kind == "camera":
        return WatchedCamera(connect, rig_file.settings.camera_timeout_s)
    return connect()


def owning(spec: DeviceSpec) -> ExitStack:
    """The system releases the lock when its holder dies, so none is ever left behind."""
    held = ExitStack()
    if address := spec.options.address():
        name = hashlib.sha256(address.encode()).hexdigest()[:16]
        path = Path(tempfile.gettempdir(), f"hypersweep-{name}.lock")
        try:
            held.enter_context(FileLock(path, timeout=0, mode=0o666, thread_local=False))
        except (Timeout, PermissionError):
            raise RigBusyError(
                f"Another hypersweep program is using {address}. Stop it, or capture through "
                "its REST service."
            ) from None
    return held
