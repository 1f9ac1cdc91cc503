"""The fabric paper's section 5.3, on simulated cloth: similarity, anomaly threshold, patch size."""

from dataclasses import replace

from benchmarks.common import parser, table
from pickglass.models.rates import Confusion
from pickglass.schemas.candidates import paint
from pickglass.simulate.fabric import DEFECTS, PERIODS, simulate_fabric
from tests.helpers import findings, fit_arrays


def row(pattern: str, name: str, value: float) -> list[object]:
    settings = {} if name == "anomaly threshold" else {name.replace(" ", "_"): value}
    model = fit_arrays(simulate_fabric(80, pattern).pixels, method="published", **settings).detector
    if not settings:
        model = replace(
            model,
            layers=[replace(layer, threshold=value * layer.threshold) for layer in model.layers],
        )
    samples = [simulate_fabric((81, n), pattern, DEFECTS[n % 7]) for n in range(14)]
    pixels = sum(
        (
            Confusion.of(each.mask, paint(findings(model, each.pixels), each.mask.shape))
            for each in samples
        ),
        Confusion(),
    )
    rates = [pixels.tp / max(pixels.tp + wrong, 1) for wrong in (pixels.fn, pixels.fp)]
    return [name, f"{value:g}", len(model.layers[0].motifs), *rates, pixels.f_score(1)]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--pattern", choices=PERIODS, default="star")
    pattern = arguments.parse_args().pattern
    period = max(PERIODS[pattern])
    trials = {
        "similarity": (0.3, 0.5, 0.7, 0.8),
        "anomaly threshold": (0.8, 1.2, 1.5),  # times the reference's
        "patch size": (period // 2 | 1, period * 3 // 2 | 1, period * 2 | 1),
    }
    rows = (row(pattern, name, value) for name, values in trials.items() for value in values)
    table(["Setting", "Value", "Motifs", "Recall", "Precision", "F1"], rows)


if __name__ == "__main__":
    main()
