"""Both of our fabric methods on prints, in frames that each show a different part of the design."""

import numpy as np
import torch  # noqa: F401  so that its threads are limited too

from benchmarks.common import parser, table
from pickglass.models.matching import on_objects
from pickglass.models.threads import use_one_thread
from pickglass.storage.images import decode
from tests.helpers import findings, fit_arrays
from tests.prints import DEFECTS, SIDE, flowers, frame_of

PHOTOS = ("tilda-print-1", "tilda-print-2", "wfdd-plaid")
FRAMES = 20


def cell(cloth: np.ndarray, method: str, references: int) -> str:
    given = [frame_of(cloth, (0, n))[0] for n in range(references)]
    detector, located, flagged = fit_arrays(*given, method=method).detector, 0, 0
    for n in range(FRAMES):
        flagged += bool(findings(detector, frame_of(cloth, (1, n))[0]))
        pixels, box = frame_of(cloth, (2, n), DEFECTS[n % len(DEFECTS)])
        located += on_objects(findings(detector, pixels), [box], None, SIDE**2).any()
    return f"{located} / {flagged}"


def main() -> None:
    use_one_thread()
    data = parser(__doc__).parse_args().data
    cloths = {name: decode(min(data.glob(f"cloth/{name}/good/*")).read_bytes()) for name in PHOTOS}
    cloths |= {f"simulated flowers {seed}": flowers(seed) for seed in range(3)}
    fits = [("default", 8), ("thorough", 8)]
    table(
        [
            f"Of {FRAMES}: located / clean flagged",
            *(f"{method}, {count}" for method, count in fits),
        ],
        ([name, *(cell(cloth, *fit) for fit in fits)] for name, cloth in cloths.items()),
    )


if __name__ == "__main__":
    main()
