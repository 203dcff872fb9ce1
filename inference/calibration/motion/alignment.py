"""What is known of a specimen's motion before its frames have been seen."""

from dataclasses import dataclass

from acquisition.arrays.lazy import Array
from acquisition.cube import Wavelengths


@dataclass(frozen=True, eq=False)
class Alignment:
    """The bands are to be brought into the pose of the first of those `taken`, in their order.

    `anchor` is the thumbnail of that frame, where it is not among the bands in use.
    """

    taken: Wavelengths
    anchor: Array | None = None
