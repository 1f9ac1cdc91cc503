"""Transforms wired together, and the jobs that run them."""
