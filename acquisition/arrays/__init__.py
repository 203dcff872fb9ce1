"""Large arrays: read a part at a time, shared among the cores, and looped over by kernels."""
