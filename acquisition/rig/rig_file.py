"""The rig file: TOML that says which devices make up a rig, and its limits."""

import re
import tomllib
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, Field, ValidationError

from acquisition.devices.connections import DeviceSpec
from acquisition.devices.named import DeviceKind
from acquisition.disk import naming
from acquisition.errors import InputError, explain
from acquisition.sweeps.settings import SweepSettings

KINDS: tuple[DeviceKind, ...] = get_args(DeviceKind)
REQUIRED_KINDS = ("filter", "camera")
MAX_RIG_FILE_BYTES = 2**20


class RigSettings(SweepSettings):
    """The keys above the first table. Paths are relative to the rig file."""

    data: Path = Path("hypersweep-data")
    pixel_size_mm: float | None = Field(None, gt=0)
    warm_up_s: float = Field(120.0, ge=0)
    camera_timeout_s: float = Field(5.0, gt=0)


@dataclass(frozen=True)
class RigFile:
    """`devices` go by the names of their tables."""

    settings: RigSettings
    devices: dict[str, DeviceSpec]


def read_rig_file(path: Path) -> RigFile:
    with naming(path):
        if path.stat().st_size > MAX_RIG_FILE_BYTES:
            raise InputError("It is over 1 MB, far more than a rig file. Check the path.")
        try:
            content = _lower_keys(tomllib.loads(path.read_text("utf-8-sig")))
        except UnicodeDecodeError:
            raise InputError("It is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"It is not valid TOML: {error}. Put text in straight quotes, Windows paths in "
                "single quotes, and write numbers with a decimal point."
            ) from None
        if str(version := content.pop("version", 1)).strip() != "1":
            raise InputError(
                f"It has version {version!r}, and this release reads version 1. Upgrade hypersweep."
            )
        if lacking := [kind for kind in REQUIRED_KINDS if kind not in content]:
            raise InputError(f"It has no [{lacking[0]}] table. Add one that names its driver.")
        devices: dict[str, DeviceSpec] = {
            kind: _device(kind, content.pop(kind)) for kind in KINDS if kind in content
        }
        settings = _validated(RigSettings, content, "Its top level")
    folder = path.resolve().parent
    paths = {
        "data": folder / settings.data.expanduser(),
        "tile": settings.tile and folder / settings.tile.expanduser(),
    }
    return RigFile(settings.model_copy(update=paths), devices)


def _device(kind: DeviceKind, table: Any) -> DeviceSpec:
    drivers = entry_points(group=f"hypersweep.{kind}")
    fields = _lower_keys(table) if isinstance(table, dict) else {}
    name = re.sub(r"\s", "", str(fields.pop("driver", ""))).lower()
    if name not in drivers.names:
        raise InputError(
            f"[{kind}] names the driver '{name}'. Set `driver` to one of: "
            f"{', '.join(sorted(drivers.names))}."
        )
    driver = drivers[name].load()
    return DeviceSpec(kind, driver, _validated(driver.Options, fields, f"[{kind}]"))


def _validated(model: type[BaseModel], fields: dict[str, Any], where: str) -> Any:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        keys = ", ".join(model.model_fields)
        raise InputError(f"{where} is not valid: {explain(error)}. Its keys are {keys}.") from None


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError(f"One of the keys {list(table)} is given in two spellings. Remove one.")
    return lowered
