"""Cubes and errors."""

from acquisition.cube import Cube, CubeInfo
from acquisition.errors import HypersweepError, InputError
from acquisition.files import read_cube, write_cube

__all__ = ["Cube", "CubeInfo", "HypersweepError", "InputError", "read_cube", "write_cube"]
