"""Order statistics of small arrays."""

import numpy as np


def quantile(values: np.ndarray, share: float) -> float:
    """Of a small array, without interpolation, and far quicker than NumPy's."""
    return float(np.sort(values, axis=None)[int(values.size * share)])
