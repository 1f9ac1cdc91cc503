"""The paper's one-pass selection of motifs."""

import numpy as np

from pickglass.models.kernels import kernel

_BLOCK = 96  # patches whose dot products with the motifs come from one matrix product


class Selection:
    """Each patch joins the most similar motif, or starts its own (the paper's figure 5)."""

    def __init__(self, size: int, similarity: float, most: int) -> None:
        """Start with no motifs.

        Args:
            size: The pixels in a patch.
            similarity: The cosine at which a patch joins a motif.
            most: Once there are this many motifs, every patch joins one.
        """
        self._similarity = similarity
        self._motifs = np.zeros((most, size), np.float32)
        self._norms = np.zeros(len(self._motifs), np.float32)
        self._supporters = np.zeros(len(self._motifs), np.int64)
        self._count = 0

    @property
    def motifs(self) -> np.ndarray:
        """float32 (M, size): each is the mean of its patches."""
        return self._motifs[: self._count].copy()

    @property
    def supporters(self) -> np.ndarray:
        """int (M,): how many patches each motif has."""
        return self._supporters[: self._count].copy()

    def add(self, patches: np.ndarray) -> None:
        """Take in float32 (N, size) patches, in order."""
        for start in range(0, len(patches), _BLOCK):
            block = patches[start : start + _BLOCK]
            dots = np.empty((self._count + len(block), len(block)), np.float32)
            np.matmul(self._motifs[: self._count], block.T, out=dots[: self._count])
            self._count = _absorb(
                block,
                dots,
                block @ block.T,
                self._motifs,
                self._norms,
                self._supporters,
                self._count,
                self._similarity,
            )


@kernel(fastmath=True)
def _absorb(
    block: np.ndarray,
    dots: np.ndarray,
    gram: np.ndarray,
    motifs: np.ndarray,
    norms: np.ndarray,
    supporters: np.ndarray,
    count: int,
    similarity: float,
) -> int:
    """Take in a block of patches, and return the new count of motifs.

    A motif moves linearly, so its dot products with the rest of the block follow from `gram`.
    """
    for n in range(len(block)):
        best, highest = 0, np.float32(-1e30)
        for m in range(count):
            if dots[m, n] > highest * norms[m]:
                best, highest = m, dots[m, n] / norms[m]
        if count == 0 or (highest < similarity * np.sqrt(gram[n, n]) and count < len(motifs)):
            best = count
            dots[best] = 0
            count += 1
        supporters[best] += 1
        share = np.float32(1 / supporters[best])
        motif = motifs[best]
        patch = block[n]
        squares = np.float32(1e-12)
        for i in range(len(patch)):
            motif[i] += share * (patch[i] - motif[i])
            squares += motif[i] * motif[i]
        norms[best] = np.sqrt(squares)
        for later in range(len(block)):
            dots[best, later] += share * (gram[n, later] - dots[best, later])
    return count
