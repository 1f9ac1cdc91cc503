"""Seeded scans with exact labels, for the demo, tests and load."""
