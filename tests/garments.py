"""Small simulated X-rays, and the checks that are learned from them."""

from functools import cache

import cv2
import numpy as np
from hypothesis import strategies as st

from pickglass.models.xray.scanner import Scanner, Survey
from pickglass.schemas import Sample, ScanError
from pickglass.simulate.xray import simulate_xray
from tests.helpers import XRAY_SIZE

SHAPE = XRAY_SIZE[::-1]
seeds, axes = st.integers(100, 111), st.sampled_from([0, 1])


@cache
def garment(seed):
    return simulate_xray(seed, 0, SHAPE).pixels


def learn(scans, ignore=None):
    return Scanner.learn([Survey.of(Sample(scan), ignore) for scan in scans], ignore)


@cache
def scanner():
    return learn(map(garment, range(24)))


def cause(scan, known=None):
    try:
        (known or scanner()).check(scan)
    except ScanError as error:
        return str(error).partition(":")[0]
    return None


def any_cause(scan, known=None):
    """`cause`, or that of the error which is raised if no large object is flagged."""
    known = known or scanner()
    return cause(scan, known) or (known.check(scan).seam_error or "").partition(":")[0]


@cache
def carton(seed):
    """Thick, uneven goods in a thin box, with little noise."""
    rng, depths = np.random.default_rng(seed), np.zeros((320, 320))
    uneven = cv2.GaussianBlur(rng.standard_normal((180, 180)), (0, 0), 4)
    depths[50:270, 50:270] = 0.45
    depths[70:250, 70:250] = 1.4 + 0.08 * uneven / uneven.std()
    return (
        rng.normal(240 * np.exp(-cv2.GaussianBlur(depths, (0, 0), 1.2)), 0.6).round().astype("u1")
    )


@cache
def carton_scanner():
    return learn(map(carton, range(60)))
