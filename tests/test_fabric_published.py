import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import exposure

from pickglass.models.fabric.published.distance import nearest_distances
from pickglass.models.fabric.published.entropy import max_entropy
from pickglass.models.fabric.published.motifs import Selection
from pickglass.models.fabric.published.preprocess import detect_period, equalise
from pickglass.schemas import InputError, ScanError
from pickglass.schemas.candidates import paint
from pickglass.simulate.fabric import PERIODS, simulate_fabric
from tests import oracles
from tests.helpers import findings, fit_arrays

seeds = st.integers(0, 2**32 - 1)


def test_equalising_matches_scikit_image():
    pixels = simulate_fabric(0).pixels
    expected = exposure.equalize_hist(pixels)
    np.testing.assert_allclose(
        equalise(pixels), (expected - expected.mean()) / expected.std(), atol=0.02
    )


@pytest.mark.parametrize("pattern", ["box", "star"])
def test_period(pattern):
    assert detect_period(equalise(simulate_fabric(3, pattern).pixels)) == PERIODS[pattern]


@given(seeds, st.sampled_from([0.3, 0.7, 0.9]))
def test_selection_is_the_papers_loop(seed, similarity):
    rng = np.random.default_rng(seed)
    patches = (
        rng.normal(size=(6, 25))[rng.integers(6, size=300)] + rng.normal(0, 0.6, (300, 25))
    ).astype("f4")
    selection = Selection(25, similarity, 300)
    selection.add(patches)
    motifs, supporters = oracles.select_motifs(patches, similarity)
    np.testing.assert_array_equal(selection.supporters, supporters)
    np.testing.assert_allclose(selection.motifs, motifs, atol=1e-4)


@given(seeds, st.sampled_from([3, 9, 13]))
def test_distances_are_manhattan(seed, side):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256, rng.integers(side, 40, 2), "u1")
    motifs = rng.integers(0, 256, (5, side, side), "u1")
    inner = np.s_[side // 2 : -(side // 2), side // 2 : -(side // 2)]
    np.testing.assert_allclose(
        255 * nearest_distances(image, motifs)[inner],
        oracles.nearest_distances(image, motifs),
        rtol=1e-5,
    )


@given(seeds)
def test_entropy_threshold_is_the_best_pair(seed):
    histogram = np.random.default_rng(seed).poisson(2, (9, 9)) ** 2
    entropies = oracles.max_entropy(histogram)
    assert entropies[max_entropy(histogram)] == pytest.approx(max(entropies.values()))


@pytest.mark.parametrize("settings", [{}, {"layers": 2, "stride": 2}])
@pytest.mark.long
def test_passes_its_reference_and_outlines_a_bar(settings):
    reference, bar = simulate_fabric(0).pixels, simulate_fabric(1, defect="thick_bar", strength=1)
    detector = fit_arrays(reference, method="published", **settings).detector
    assert len(detector.layers) == settings.get("layers", 1)
    assert not findings(detector, reference)
    mask = paint(findings(detector, bar.pixels), bar.mask.shape)
    assert mask[bar.mask].mean() > 0.6
    assert mask.mean() < 0.5


def test_the_seed_decides_the_shuffle():
    reference = simulate_fabric(0).pixels
    first, again, other = (
        fit_arrays(reference, method="published", seed=seed).detector.layers[0].motifs
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_flat_patches_are_pruned():
    reference = simulate_fabric(0).pixels
    reference[:, :128] = 255
    layer = fit_arrays(reference, method="published", patch_size=21).detector.layers[0]
    assert layer.supporters.sum() == (256 - 20) * 128
    with pytest.raises(InputError, match="variance"):
        fit_arrays(reference, method="published", contrast=100)


def test_blank_and_tiny_scans_are_errors():
    reference = simulate_fabric(0).pixels
    detector = fit_arrays(reference, method="published").detector
    with pytest.raises(ScanError, match="blank"):
        detector.inspect(np.full((99, 99), 7, "u1"))
    with pytest.raises(ScanError, match="too small"):
        detector.inspect(cv2.resize(reference, (9, 9)))


def test_past_the_limit_patches_join_their_nearest_motif():
    selection = Selection(25, 0.99, 10)
    selection.add(np.random.default_rng(0).normal(size=(200, 25)).astype("f4"))
    assert (len(selection.motifs), selection.supporters.sum()) == (10, 200)
