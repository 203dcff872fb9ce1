"""Captures on disk: what is kept of one (record), writing one (recording), and all of them."""
