"""The algorithms: arrays in, arrays out. No Beam, no file access."""
