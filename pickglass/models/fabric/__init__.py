"""Finding defects in cloth, from one clean image of its style."""
