"""Reading and writing scans, manifests, models and runs, all through fsspec."""
