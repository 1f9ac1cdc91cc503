"""Slow, obvious versions of the fast kernels. The benchmarks time against them too."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from skimage import measure, morphology


def threshold_stack(grey, thresholds, closing):
    """For each threshold, a row for each object: area, x, y, major axis, minor axis, solidity."""
    stack = []
    for level in thresholds:
        mask = morphology.closing(grey < level, np.ones((closing, closing), bool), mode="ignore")
        rows = [
            (
                each.area,
                *each.centroid[::-1],
                each.axis_major_length,
                each.axis_minor_length,
                each.solidity,
            )
            for each in measure.regionprops(measure.label(mask, connectivity=2))
        ]
        stack.append(np.array(rows).reshape(-1, 6))
    return stack


def select_motifs(patches, similarity):
    """The paper's figure 5, patch by patch."""
    motifs, supporters = patches[:1].astype(float), [1]
    for patch in patches[1:]:
        cosines = motifs @ patch / np.linalg.norm(motifs, axis=1) / np.linalg.norm(patch)
        best = cosines.argmax()
        if cosines[best] >= similarity:
            motifs[best] += (patch - motifs[best]) / (supporters[best] + 1)
            supporters[best] += 1
        else:
            motifs = np.vstack([motifs, patch])
            supporters.append(1)
    return motifs, np.array(supporters)


def nearest_distances(image, motifs):
    """Each patch's mean absolute difference from its nearest motif."""
    patches = sliding_window_view(image.astype(float), motifs.shape[1:])
    return np.min([np.abs(patches - motif).mean(axis=(2, 3)) for motif in motifs], axis=0)


def max_entropy(histogram):
    """The paper's equations 11 to 14, for every pair of thresholds in turn."""

    def entropy(block):
        shares = block[block > 0] / block.sum()
        return -(shares * np.log(shares)).sum()

    size = len(histogram)
    pairs = [
        (s, t)
        for s in range(1, size)
        for t in range(1, size)
        if histogram[:s, :t].any() and histogram[s:, t:].any()
    ]
    return {(s, t): entropy(histogram[:s, :t]) + entropy(histogram[s:, t:]) for s, t in pairs}
