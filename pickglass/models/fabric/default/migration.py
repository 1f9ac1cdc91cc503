"""Bringing a model that was stored in format 1 up to the present format.

Format 1 took logs of the grey level plus 8, and had one limit for both signs of a filter. It kept
no marks, no standard of shade and no spectrum, so a model gains those only by being fitted again.
"""

from typing import Any

import numpy as np

from pickglass.models.fabric.default import DefaultFabricDetector
from pickglass.models.fabric.default.bank import MotifBank
from pickglass.models.fabric.default.calibration import prior_limits
from pickglass.models.fabric.default.camera import Camera
from pickglass.models.fabric.default.frame import PEDESTAL, TO_PLANES
from pickglass.models.fabric.default.matched_filters import FILTERS
from pickglass.models.fabric.default.pattern import Pattern
from pickglass.models.fabric.default.selection import principal_components
from pickglass.models.fabric.default.selvedge import Selvedge
from pickglass.models.fabric.default.style import Appearance, Style, brightness_and_hues
from pickglass.models.fabric.default.tolerance import SHADES, WEIGHT_RANGE, Tolerance

_DARK = 8.0  # grey levels that format 1 added before its logs
_NOISELESS = 0.004  # cloth with less grain than this is drawn, and so repeats exactly
# Format 1 kept only the share of the scan that was cloth. Below the first of these there is
# background. Below the second there is an edge, and a frame must have the third times as much.
_WITH_BACKGROUND, _WITH_EDGE, _REQUIRED_SHARE = 0.9, 0.97, 0.88
# For each filter that format 1 lacks: the most alike that it has, and the ratio of their spreads.
_STAND_INS = {"rough line": ("rough patch", 1.6), "line": ("blob", 0.9), "patch": ("blotch", 0.3)}


def from_format_1(card: dict[str, Any], arrays: dict[str, np.ndarray]) -> DefaultFabricDetector:
    """Build a detector from the `model.json` and the arrays of a model of format 1."""
    settings, style = card["settings"], card["settings"]["style"]
    planes = len(style["light"])
    mixing = TO_PLANES if planes == 3 else np.ones((1, 1), np.float32)
    # The cloth's grey levels, with the channels last: the motifs', or plain cloth's one level.
    logs = np.moveaxis(arrays.get("motifs", np.zeros((1, planes, 1, 1))), 1, -1) + style["light"]
    levels = np.maximum(np.exp(logs @ np.linalg.inv(mixing).T) - _DARK, 0)
    pedestal = PEDESTAL * max(float(np.quantile(levels @ mixing[0], 0.9)), _DARK)
    shades = np.exp(SHADES + style["light"][0]) - _DARK
    slopes = (shades + _DARK) / (np.maximum(shades, 0) + pedestal)  # of the new log over the old
    slope = float(np.interp(0, SHADES, slopes))

    pattern = None
    if old := settings["bank"]:
        motifs = np.log(levels + pedestal) @ mixing.T
        mean = motifs.mean(axis=(0, 1, 2))
        motifs = np.moveaxis(motifs - mean, -1, 1).astype(np.float32, order="C")
        matched = motifs.reshape(len(motifs), -1)[:, : len(arrays["basis"])]
        basis = principal_components(matched, motifs.shape[-1], np.random.default_rng(0))
        weights = np.interp(
            SHADES,
            np.log(np.maximum(shades, 0) + pedestal) - mean[0],
            old["tolerance"]["shades"] / slopes * slope,
        )
        tolerance = Tolerance(
            old["tolerance"]["slack"] / slope, tuple(weights.clip(*WEIGHT_RANGE).tolist())
        )
        pattern = Pattern(MotifBank(motifs, basis, old["shrink"]), style["misfit"], tolerance)

    filters = [each for each in FILTERS if planes == 3 or each.plane in ("grain", "tone")]
    spreads, limits = [], prior_limits(len(filters), card["fit"]["recipe"]["false_alarms"])
    for matched, pair in zip(filters, limits, strict=True):
        name, ratio = _STAND_INS.get(matched.name, (matched.name, 1))
        spread = settings["spreads"][name] * ratio * (1 if matched.plane == "grain" else slope)
        spreads.append(max(spread, matched.least_spread))
        pair[:] = np.maximum(pair * (pattern.allowance if pattern else 1), settings["limits"][name])
    colour = np.broadcast_to(levels.mean(axis=(0, 1, 2)) / 255, 3)
    appearance = Appearance(
        style["share"],
        *brightness_and_hues(colour),
        slope * style["grain"],
        slope * style["spot"],
        slope * max(settings["spreads"][name] for name in ("warp line", "weft line")),
        style["misfit"],
        1,
        float(style["grain"] < _NOISELESS),
    )
    margins = [style["share"] < _WITH_BACKGROUND, False]
    camera = Camera(settings["white"], settings["colour"], settings["border"], margins)
    selvedge = Selvedge(
        least_share=_REQUIRED_SHARE * style["share"] * (style["share"] < _WITH_EDGE)
    )
    return DefaultFabricDetector(
        camera, pattern, spreads, limits, Style(appearance, appearance), selvedge=selvedge
    )
