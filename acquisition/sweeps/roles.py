"""What each role of sweep needs and does."""

from dataclasses import dataclass

from acquisition.cube import Role
from acquisition.sweeps import quality
from acquisition.sweeps.steps import Light


@dataclass(frozen=True, kw_only=True)
class RoleRules:
    light: Light
    # Whether it averages the rig's `reference_frames` in each band, or takes one.
    averages_frames: bool
    # Such a sweep recalibrates the filters, finds its own exposures and carries the tile's curve.
    # The others take their bands, region and exposures from the newest white.
    sets_the_standard: bool = False
    # What it is calibrated against; they must be fresh, and are named in its record.
    references: tuple[Role, ...] = ()
    # Whether a model, if one is given, classifies it.
    is_classified: bool = False
    # Whether it repeats its first band at the end, which shows drift.
    has_check_frame: bool
    checks: tuple[quality.Check, ...]


ROLES: dict[Role, RoleRules] = {
    "white": RoleRules(
        light=Light.LAMP,
        averages_frames=True,
        sets_the_standard=True,
        has_check_frame=True,
        checks=(quality.white_saturation, quality.white_signal, quality.drift),
    ),
    "dark": RoleRules(
        light=Light.NONE,
        averages_frames=True,
        has_check_frame=False,
        checks=(quality.stray_light,),
    ),
    "raw": RoleRules(
        light=Light.LAMP,
        averages_frames=False,
        references=("white", "dark"),
        is_classified=True,
        has_check_frame=True,
        checks=(
            quality.tissue_saturation,
            quality.tissue_signal,
            quality.glare,
            quality.motion,
            quality.drift,
            quality.witness,
        ),
    ),
}
