"""Opening a capture together with its references."""

from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import ArrayLike

from acquisition.cube import Cube
from acquisition.files import StrPath, read_cube


class Inputs(NamedTuple):
    cube: Cube
    white: Cube | None
    dark: Cube | None


@dataclass(frozen=True, eq=False)
class Opening:
    """What the user said about files that leave something open; see `read_cube`."""

    wavelengths: ArrayLike | StrPath | None = None
    axes: str | None = None
    variable: str | None = None
    line_scan: bool = False

    def open(
        self, cube: Cube | StrPath, white: Cube | StrPath | None, dark: Cube | StrPath | None
    ) -> Inputs:
        raw = self.read(cube)
        return Inputs(raw, *(None if ref is None else self.read(ref, raw) for ref in (white, dark)))

    def read(self, source: Cube | StrPath, like: Cube | None = None) -> Cube:
        if isinstance(source, Cube):
            return source
        return read_cube(
            source, self.wavelengths, axes=self.axes, variable=self.variable, like=like
        )
