"""Cubes and their files, device contracts, drivers, sweeps and the capture store."""
