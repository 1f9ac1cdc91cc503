"""The user's mask of what is never inspected: bool (H, W), true where ignored; or None."""

import numpy as np

from pickglass.schemas import Box, ScanError


def check_size(ignore: np.ndarray | None, shape: tuple[int, ...]) -> None:
    """Raise a `ScanError` if there is a mask and a scan of this `shape` is not of its size."""
    if ignore is not None and ignore.shape != shape[:2]:
        raise ScanError(
            f"wrong size: it is {shape[1]}x{shape[0]}, and the mask of what to "
            f"ignore is {ignore.shape[1]}x{ignore.shape[0]}"
        )


def pack(ignore: np.ndarray | None) -> dict[str, np.ndarray]:
    """The mask as a model's arrays: its bits, and its shape."""
    if ignore is None:
        return {}
    return {"ignore": np.packbits(ignore), "ignore_shape": np.array(ignore.shape)}


def unpack(arrays: dict[str, np.ndarray]) -> np.ndarray | None:
    """The inverse of `pack`."""
    if "ignore" not in arrays:
        return None
    height, width = arrays["ignore_shape"].tolist()
    return np.unpackbits(arrays["ignore"], count=height * width).reshape(height, width).view(bool)


def hides(ignore: np.ndarray | None, box: Box) -> bool:
    """Whether most of a box is ignored."""
    return ignore is not None and bool(ignore[box.slices].mean() > 0.5)


def inspected(ignore: np.ndarray | None, points: np.ndarray) -> np.ndarray:
    """bool (N,): which of `points`, int (N, 2) x, y, are not ignored."""
    return np.ones(len(points), bool) if ignore is None else ~ignore[points[:, 1], points[:, 0]]
