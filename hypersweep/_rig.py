"""Capturing."""

from acquisition.rig.rig import Rig, open_rig

__all__ = ["Rig", "open_rig"]
