"""One Beam stage per module."""
