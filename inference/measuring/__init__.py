"""What is measured of a specimen: the one pass, blocks, superpixels and regions."""

MOST_SUPERPIXELS = 100_000
