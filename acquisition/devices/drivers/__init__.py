"""Drivers: one file per device, written over a shared byte transport."""
