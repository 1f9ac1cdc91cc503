"""What an X-ray fit trains on, and how it chooses thresholds."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from skimage.measure import regionprops

from pickglass.models import networks
from pickglass.models.networks import folds_by_scan
from pickglass.models.xray.default.augmentation import augment
from pickglass.models.xray.default.mining import LABELLED, UNSURE, Miner
from pickglass.models.xray.default.overlays import Overlays
from pickglass.models.xray.default.projection import project
from pickglass.models.xray.default.thresholds import Scores
from pickglass.models.xray.places import outline_points
from pickglass.models.xray.pyramid import DARK
from pickglass.schemas import Box, Sample
from pickglass.simulate.xray import simulate_xray
from tests.helpers import XRAY_SIZE

SHAPE = XRAY_SIZE[::-1]


@pytest.mark.parametrize("large", [False, True])
def test_overlays_darken_the_middle_of_chosen_crops_unless_it_is_black(large):
    rng = np.random.default_rng(0)
    views = np.full((40, 2, 46, 46), np.log(0.8), np.float32)
    views[:5] = np.log(DARK)
    before, edges = views.copy(), np.zeros((40, 4), np.float32)
    overlays = Overlays.draw(20, large, rng)
    overlays = replace(overlays, passed=overlays.passed.cpu(), edges=overlays.edges.cpu())
    planted = overlays.lay(torch.from_numpy(views), torch.from_numpy(edges), np.arange(30), rng)
    assert planted.tolist() == list(range(5, 30))
    assert (views != before).any(axis=(1, 2, 3)).nonzero()[0].tolist() == planted.tolist()
    assert (views <= before + 1e-5).all()
    assert (edges[planted] > 0).all()


def test_projection_only_darkens_and_says_where():
    scan, kept_clear = simulate_xray(0, 0, SHAPE).pixels, Box(450, 250, 100, 100)
    planted, plants = project(
        scan, 255, 12, np.array([[300, 300]]), [kept_clear], np.random.default_rng(0)
    )
    assert len(plants) == 12
    assert all(
        planted[each.box.slices][each.body].mean() < scan[each.box.slices][each.body].mean()
        for each in plants
    )
    assert not any(kept_clear.holds(*each.box.centre) for each in plants)


@pytest.mark.parametrize("degrees", [0, 30, 90, 125])
def test_some_needles_are_planted_along_the_edges_of_the_goods(degrees):
    y, x = np.indices((600, 600))
    across = y * np.cos(np.radians(degrees)) - x * np.sin(np.radians(degrees))
    seams = cv2.GaussianBlur(np.where(across % 50 < 4, 110, 200).astype("u1"), (0, 0), 1)
    busy, turns = np.argwhere(seams < 125)[:, ::-1], []
    for seed in range(4):
        for plant in project(seams, 255, 40, busy, [], np.random.default_rng(seed))[1]:
            (shape,) = regionprops(plant.body.astype(int))
            if shape.axis_major_length > max(5 * shape.axis_minor_length, 20):
                turns.append((180 - np.degrees(shape.orientation) - degrees) % 180 - 90)
    assert np.mean(np.abs(turns) < 6) > 0.3  # by chance, it would be a fifteenth


def test_a_squeezed_copy_keeps_its_labels_and_sets_no_threshold():
    scan = np.random.default_rng(0).normal(180, 1, (200, 300)).astype("u1")
    scan[150:158, 240:248] = 60
    sample, squeezed = Sample(scan, (Box(240, 150, 8, 8),)), 0
    for seed in range(8):
        examples = Miner(255, [0.002] * 3, None, 20, 0, True, (seed,))(0, sample).examples
        on_object, sure = examples.source == LABELLED, examples.source != UNSURE
        middles = examples.views[:, 0, 21:26, 21:26].min(axis=(1, 2))
        assert np.array_equal(middles[sure] < np.log(0.4), on_object[sure])
        moved = on_object & (np.abs(examples.points - [244, 154]).max(axis=1) > 10)
        assert np.isneginf(examples.prefiltered[moved]).all()
        squeezed += moved.any()
    assert 0 < squeezed < 8


def test_what_is_ignored_is_not_mined():
    ignore = np.zeros(SHAPE, bool)
    ignore[:, :500] = True
    miner = Miner(255, [0.01] * 3, None, 100, 20, False, (0,), ignore=ignore)
    examples = miner(0, simulate_xray(0, 0, SHAPE)).examples
    in_scan = np.isfinite(examples.prefiltered)
    assert examples.points[in_scan, 0].min() >= 500


def test_a_point_grows_to_its_object():
    scan = np.full((200, 200), 200, "u1")
    scan[100:103, 80:120] = 60
    assert outline_points(scan, [Box(101, 104, 1, 1, "needle")]) == [Box(80, 100, 40, 3, "needle")]


def test_folds_are_even_and_seeded():
    assert np.bincount(folds_by_scan(23, 5, 0)).tolist() == [5, 5, 5, 4, 4]
    assert not np.array_equal(folds_by_scan(23, 5, 0), folds_by_scan(23, 5, 1))


def test_thresholds_meet_both_targets_or_hold_the_one_asked_for():
    rng = np.random.default_rng(0)

    def rates(gap, hold):
        scores = Scores(rng.normal(gap, 1, 5000), rng.normal(0, 1, 5000), 1000)
        review, reject = scores.choose(0.02, 0.1, hold)
        assert reject > review
        return (scores.objects < review).mean() / 0.02, (scores.false >= review).sum() / 1000 / 0.1

    assert max(rates(6, None)) < 1
    assert rates(3, "misses")[0] == pytest.approx(1, abs=0.06)
    assert rates(3, "false findings")[1] == pytest.approx(1, abs=0.06)
    assert rates(1, None)[1] == pytest.approx(16, rel=0.05)
    missed, false = rates(3, None)
    assert 1 < missed**2 == pytest.approx(false, rel=0.1)


def test_a_few_clean_scans_do_not_raise_the_threshold_over_plain_objects():
    planted = np.random.default_rng(0).normal(9, 2, 1000)

    def rates(scans, spread):
        """The share of objects missed, and the false findings a scan that the true tail gives."""
        false = -3 - spread * np.log((np.arange(4 * scans) + 0.5) / (4 * scans))
        scores = Scores(planted, false, scans)
        review, _ = scores.choose(0.01, scores.affordable(0.006), "false findings")
        return (planted < review).mean(), 4 * np.exp((-3 - review) / spread)

    assert rates(12, 2)[0] == pytest.approx(0.1, abs=0.01)  # 0.006 a scan would miss two thirds
    assert rates(12, 4)[1] == pytest.approx(1 / 12, rel=0.2)
    assert rates(2000, 2)[1] == pytest.approx(0.006, rel=0.2)  # so many scans do show the rate


@pytest.mark.parametrize("seed", range(4))
def test_augmentation_moves_each_box_with_its_object(seed):
    views = np.zeros((64, 2, 46, 46), np.float32)
    views[:, 0, 20:26, 17:27] = -5
    edges = np.tile(np.float32([6.5, 3.5, 3.5, 2.5]), (64, 1))
    varied = augment(*map(networks.tensor, (views, edges)), False, np.random.default_rng(seed))
    for view, (left, top, right, bottom) in zip(
        *(each.cpu().numpy() for each in varied), strict=True
    ):
        x, y, width, height = cv2.boundingRect((view[0] < view[0].min() / 2).view("u1"))
        if min(x, y) > 0 and max(x + width, y + height) < 32:  # not drawn out to a border
            seen = 16.5 - x, 16.5 - y, x + width - 16.5, y + height - 16.5
            assert (left, top, right, bottom) == pytest.approx(seen, abs=1)
