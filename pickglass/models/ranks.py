"""Order statistics of small arrays."""

import numpy as np


def quantile(values: np.ndarray, share: float) -> float:
    """The value that a `share`, from 0 to under 1, of all `values` lie below.

    It does not interpolate, and for a small array is far quicker than `np.quantile`.
    """
    return float(np.sort(values, axis=None)[int(values.size * share)])
