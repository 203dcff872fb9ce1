"""Cubes and errors."""

from acquisition.cube import Cube, CubeInfo
from acquisition.errors import HypersweepError, InputError
from acquisition.files.reading import read_cube
from acquisition.files.writing import write_cube

__all__ = ["Cube", "CubeInfo", "HypersweepError", "InputError", "read_cube", "write_cube"]
