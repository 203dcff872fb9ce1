"""What is measured of a specimen: the one pass, blocks, superpixels and regions."""
