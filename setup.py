"""Beam ships the package to remote workers through this file; see pyproject.toml."""

from setuptools import setup

setup()
