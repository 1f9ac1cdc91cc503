"""Bringing a model that was stored in format 1 up to the present format.

Format 1 took logs of the grey level plus 8, and had one limit for both signs of a filter. It kept
no marks, no standard of shade and no spectrum, so a model gains those only by being fitted again.
"""

from typing import Any

import numpy as np

from pickglass.models.fabric.default import DefaultFabricDetector
from pickglass.models.fabric.default.bank import Bank
from pickglass.models.fabric.default.calibration import prior_limits
from pickglass.models.fabric.default.camera import Camera
from pickglass.models.fabric.default.frame import PEDESTAL, TO_PLANES
from pickglass.models.fabric.default.matched_filters import FILTERS
from pickglass.models.fabric.default.pattern import Pattern
from pickglass.models.fabric.default.selection import principal_components
from pickglass.models.fabric.default.selvedge import Selvedge
from pickglass.models.fabric.default.style import Appearance, Style, light
from pickglass.models.fabric.default.tolerance import SHADES, Tolerance

_DARK = 8.0
# For each filter that format 1 lacks: the most alike that it has, and the ratio of their spreads.
_STAND_INS = {"rough line": ("rough patch", 1.6), "line": ("blob", 0.9), "patch": ("blotch", 0.3)}


def from_format_1(card: dict[str, Any], arrays: dict[str, np.ndarray]) -> DefaultFabricDetector:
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
            old["tolerance"]["slack"] / slope, tuple(weights.clip(0.3, 2).tolist())
        )
        pattern = Pattern(Bank(motifs, basis, old["shrink"]), style["misfit"], tolerance)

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
        *light(colour),
        slope * style["grain"],
        slope * style["spot"],
        slope * max(settings["spreads"][name] for name in ("warp line", "weft line")),
        style["misfit"],
        1,
        float(style["grain"] < 0.004),  # drawn cloth has no noise, and so repeats exactly
    )
    margins = [style["share"] < 0.9, False]
    camera = Camera(settings["white"], settings["colour"], settings["border"], margins)
    selvedge = Selvedge(least_share=0.88 * style["share"] * (style["share"] < 0.97))
    return DefaultFabricDetector(
        camera, pattern, spreads, limits, Style(appearance, appearance), selvedge=selvedge
    )
