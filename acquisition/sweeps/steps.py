"""A step: a channel, the state that each named device needs for it, and an exposure."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from acquisition.devices.named import Devices
from acquisition.devices.positioners import CLOSED, OPEN, DeviceState

# By device name, in the order that the devices are moved. One that is left out stays put.
DeviceStates = Mapping[str, DeviceState]


class Light(Enum):
    LAMP = "lamp"
    NONE = "none"


@dataclass(frozen=True)
class Channel:
    """What a frame shows: this light, in this band. A dark frame has the band that it serves."""

    light: Light
    nm: float


@dataclass(frozen=True)
class Step:
    channel: Channel
    states: DeviceStates
    exposure_ms: float


def step_for(channel: Channel, exposure_ms: float, devices: Devices) -> Step:
    """The one place that says how a rig's devices make a channel."""
    if channel.light is Light.NONE:
        return Step(channel, unlit(devices), exposure_ms)
    tunable = devices.filter_for(channel.nm)
    assert tunable, "the wavelength was not checked against the filters"
    # The filter goes first, so that it settles while the shutters move.
    states = {tunable: channel.nm, **dict.fromkeys(devices.shutters, OPEN)}
    return Step(channel, states, exposure_ms)


def unlit(devices: Devices) -> DeviceStates:
    return dict.fromkeys(devices.shutters, CLOSED)
