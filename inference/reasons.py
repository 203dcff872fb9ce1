"""Why a pixel may be not assessed."""

from enum import IntEnum


class Reason(IntEnum):
    """Where several apply to a pixel, the highest is kept."""

    NONE = 0
    UNFAMILIAR = 1
    GLARE = 2
    MISSING = 3
    UNLIT = 4
    SATURATED = 5
    MOTION = 6
    WITNESS = 7
    # Given last, and only to pixels that have a score, which they keep.
    UNCERTAIN = 8


EXPLANATIONS = {
    Reason.UNFAMILIAR: "unlike the training tissue",
    Reason.GLARE: "glare",
    Reason.MISSING: "no value in the file",
    Reason.UNLIT: "unlit in the white reference",
    Reason.SATURATED: "saturated",
    Reason.MOTION: "moved out of the field, or could not be followed",
    Reason.WITNESS: "under the witness",
    Reason.UNCERTAIN: "uncertain",
}
