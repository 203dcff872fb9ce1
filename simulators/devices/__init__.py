"""Devices that speak their real protocols, byte for byte, and the bench they act on."""
