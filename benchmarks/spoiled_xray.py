"""Spoiled X-rays: objects of every size, and each fault of the scanner by degree."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

import pickglass
from benchmarks.common import parser, simulated, table, workspace
from pickglass.models.detector import XrayDetector
from pickglass.models.threads import one_thread
from pickglass.schemas import Finding, Sample, ScanError
from pickglass.simulate import spoilers
from pickglass.simulate.xray import simulate_xray
from pickglass.storage import images, scans

SIZES, TRANSMISSIONS = (8, 16, 30, 60, 100, 200, 400), (0.7, 0.5, 0.3, 0.02)
PLACES = ("product", "darkest", "border")
Spoil = Callable[[np.ndarray], np.ndarray]


def findings(detector: XrayDetector, scan: np.ndarray) -> list[Finding] | None:
    """None for an error."""
    try:
        return detector.inspect(scan).reaching(1)
    except ScanError:
        return None


def place(scan: np.ndarray, where: str, rng: np.random.Generator) -> tuple[int, int]:
    height, width = scan.shape
    if where == "border":
        along = rng.uniform(0.1, 0.9)
        return [(4, int(along * height)), (int(along * width), 4)][rng.integers(2)]
    smooth = spoilers.blurred(scan, 3)[::4, ::4]
    wanted = smooth < 0.85 * np.quantile(smooth, 0.95)
    if where == "darkest":
        wanted = smooth <= np.quantile(smooth[smooth > 15], 0.0005)
    y, x = rng.permutation(np.argwhere(wanted & (smooth > 15)))[0]
    return 4 * int(x), 4 * int(y)


def objects(detector: XrayDetector, samples: list[Sample]) -> Iterator[list[object]]:
    """Each scan gets one object of each size and density, in the shapes and places by turns."""
    rng = np.random.default_rng(0)
    for size in SIZES:
        row: list[object] = [f"{size} px"]
        for transmission in TRANSMISSIONS:
            found = stopped = 0
            for n, sample in enumerate(samples):
                at = place(sample.pixels, PLACES[(0, 0, 1, 0, 0, 2)[n % 6]], rng)
                shape = spoilers.SHAPES[n % len(spoilers.SHAPES)]
                scan, box = spoilers.with_object(sample.pixels, shape, at, size, transmission, rng)
                flagged = findings(detector, scan)
                stopped += flagged is None
                found += any(
                    box.holds(*each.centre) or each.holds(*box.centre) for each in flagged or ()
                )
            row.append(f"{found + stopped} ({stopped})" if stopped else found)
        yield row


def needles(detector: XrayDetector, samples: list[Sample]) -> Iterator[list[object]]:
    """Needles that lie along a long edge of the goods, such as a seam or the wall of a box."""
    rng = np.random.default_rng(0)
    places = [[_long_edge(sample.pixels, rng) for _ in range(2)] for sample in samples]
    for length in (30, 80, 200):
        row: list[object] = [f"{length} px"]
        for number, transmission in enumerate((0.4, 0.1)):
            found = 0
            for sample, own in zip(samples, places, strict=True):
                at, along = own[number]
                ends = [np.round(at + side * length / 2 * along).astype(int) for side in (-1, 1)]
                line = cv2.line(0 * sample.pixels, *ends, 255, rng.integers(2, 5), cv2.LINE_AA)
                passed = transmission ** cv2.GaussianBlur(line / np.float32(255), (0, 0), 0.6)
                flagged = findings(detector, np.round(sample.pixels * passed).astype(np.uint8))
                near = cv2.dilate(line, np.ones((15, 15)))
                centres = (np.int_(each.centre) for each in flagged or ())
                found += flagged is None or any(near[y, x] for x, y in centres)
            row.append(found)
        yield row


def _long_edge(scan: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An x, y on one of the straightest strong edges, and the unit vector along it."""
    down, across = np.gradient(cv2.GaussianBlur(np.log1p(scan, dtype=np.float32), (0, 0), 1))
    doubled = (down - 1j * across) ** 2
    around = cv2.blur(doubled.real, (21, 21)) + 1j * cv2.blur(doubled.imag, (21, 21))
    strength = np.minimum(abs(around), abs(doubled))
    y, x = rng.choice(np.argwhere(strength > np.quantile(strength, 0.98)))
    angle = np.angle(around[y, x]) / 2
    return np.array([x, y]), np.array([np.cos(angle), np.sin(angle)])


def _through_product(spoil: Callable[..., np.ndarray], axis: int, *more: float) -> Spoil:
    """`spoil` from the line through the middle of the product."""

    def apply(scan: np.ndarray) -> np.ndarray:
        load = np.cumsum((scan[::4, ::4] < 0.85 * np.quantile(scan[::4, ::4], 0.95)).sum(1 - axis))
        return spoil(scan, axis, 4 * int(load.searchsorted(load[-1] / 2)), *more)

    return apply


def _blurred_first(scan: np.ndarray, sigma: float) -> np.ndarray:
    """As a wide focal spot blurs: the scan has as much noise as before."""
    blurred = spoilers.blurred(scan, sigma)
    lost = 1.5 * np.median(np.abs(scan - spoilers.blurred(scan.astype("f4"), sigma))[scan < 250])
    return spoilers.noisy(blurred, lost, np.random.default_rng(0))


def _with_lost_lines(scan: np.ndarray, axis: int, middle: int) -> np.ndarray:
    half = scan.shape[axis] // 16
    return np.delete(scan, np.s_[middle - half : middle + half], axis)


def _squeezed(scan: np.ndarray, axis: int, share: float) -> np.ndarray:
    across, down = (share, 1) if axis else (1, share)
    return cv2.resize(scan, None, fx=across, fy=down, interpolation=cv2.INTER_AREA)


def _stalled_with_noise(scan: np.ndarray, axis: int, start: int, count: int) -> np.ndarray:
    stalled = spoilers.with_repeated_line(scan, axis, start, count)
    noisy = spoilers.noisy(stalled, 1.5, np.random.default_rng(0))
    return spoilers.with_band_of(scan, noisy, axis, start, count)


def _with_blurred_band(scan: np.ndarray, axis: int, start: int, count: int) -> np.ndarray:
    return spoilers.with_band_of(scan, spoilers.blurred(scan, 4), axis, start, count)


def _with_white_tile(scan: np.ndarray) -> np.ndarray:
    spoiled, half = scan.copy(), len(scan) // 8
    x, y = place(scan, "product", np.random.default_rng(0))
    spoiled[max(y - half, 0) : y + half, max(x - half, 0) : x + half] = 255
    return spoiled


def faults() -> Iterator[tuple[str, Spoil]]:
    yield "none", lambda scan: scan
    for axis, line in enumerate(("rows", "columns")):
        for count, level, colour in ((1, 0, "black"), (64, 0, "black"), (64, 255, "white")):
            dead = _through_product(spoilers.with_dead_lines, axis, count, level)
            yield f"{count} {line} {colour}", dead
        for count in (4, 12, 200):
            repeated = _through_product(spoilers.with_repeated_line, axis, count)
            yield f"{count} {line} repeated", repeated
        for how, spoil in (
            ("repeated with fresh noise", _stalled_with_noise),
            ("filled in", spoilers.with_filled_lines),
            ("blurred", _with_blurred_band),
        ):
            for count in (20, 60):
                yield f"{count} {line} {how}", _through_product(spoil, axis, count)
        yield f"a ghost 15 {line} on", partial(spoilers.ghosted, axis=axis, shift=15)
        yield (
            f"{line} black from the middle on",
            _through_product(spoilers.with_dead_lines, axis, 9999, 0),
        )
        yield f"{line} end in the middle", _through_product(spoilers.cut_short, axis)
        yield f"an eighth of the {line} lost", _through_product(_with_lost_lines, axis)
        for gain in (1.6, 7):
            surge = _through_product(spoilers.with_surge, axis, 40, gain)
            yield f"a surge to {gain} times over some {line}", surge
        for share in (0.75, 0.5):
            yield f"{line} squeezed to {share:.0%}", partial(_squeezed, axis=axis, share=share)
    for gain in (1.3, 1.5, 2):
        yield f"{gain} times the exposure", lambda scan, gain=gain: cv2.multiply(scan, gain)
    yield "a white tile, a quarter of the height", _with_white_tile
    for side in (3, 5, 9):
        yield f"a median filter of {side} px", partial(cv2.medianBlur, ksize=side)
    for sigma in (0.5, 0.7, 1, 2, 4):
        yield f"blur of {sigma} px", partial(spoilers.blurred, sigma=sigma)
    for sigma in (0.7, 1, 1.5, 2):
        yield f"blur of {sigma} px, and then fresh noise", partial(_blurred_first, sigma=sigma)
    for length in (3, 5, 7, 15):
        yield f"smear of {length} px", partial(spoilers.smeared, axis=1, length=length)
    for deviation in (2, 4, 8, 16):
        noisy = partial(spoilers.noisy, deviation=deviation, rng=np.random.default_rng(0))
        yield f"noise of {deviation} levels", noisy


def by_degree(detector: XrayDetector, samples: list[Sample]) -> Iterator[list[object]]:
    blind = detector.unchecked()
    total = sum(len(sample.boxes) for sample in samples)
    for name, spoil in faults():
        stopped = missed = missed_unstopped = 0
        for sample in samples:
            scan = spoil(sample.pixels)
            flagged = findings(detector, scan)
            stopped += (error := flagged is None)
            flagged = (findings(blind, scan) if error else flagged) or []
            zoom = np.divide(sample.pixels.shape, scan.shape)[::-1] if "squeezed" in name else 1
            centres = [np.multiply(each.centre, zoom) for each in flagged]
            lost = sum(not any(box.holds(*at) for at in centres) for box in sample.boxes)
            missed, missed_unstopped = missed + lost, missed_unstopped + lost * (not error)
        shares = (f"{1 - each / total:.0%}" for each in (missed, missed_unstopped))
        yield [name, f"{stopped} of {len(samples)}", *shares]


def report(detector: XrayDetector, backgrounds: list[Sample], samples: list[Sample]) -> None:
    with one_thread():
        header = [
            f"Found or (stopped), of {len(backgrounds)}",
            *(f"{each:.0%} transmission" for each in TRANSMISSIONS),
        ]
        table(header, objects(detector, backgrounds))
        header = ["Needles along an edge", "40% transmission", "10% transmission"]
        table(header, needles(detector, backgrounds))
        header = ["Fault", "Stopped", "Objects found with no checks", "Found or stopped"]
        table(header, by_degree(detector, samples))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("sets", nargs="*", default=["boxes", "garments"])
    settings = arguments.parse_args()
    with workspace(settings.keep) as folder:
        if "boxes" in settings.sets:
            manifest = settings.data / "xray-boxes/manifest.parquet"
            if not (model := folder / "default").exists():
                pickglass.fit_xray(manifest, model, split="train")
            real = [
                Sample(images.decode(scans.fetch(row.url).data), row.boxes or ())
                for row in pickglass.open_manifest(manifest, "test").rows()
            ]
            real = [
                replace(each, pixels=np.atleast_3d(each.pixels)[..., 0].copy()) for each in real
            ]
            report(pickglass.load_model(model).detector, real, real)
        if "garments" in settings.sets:
            if not (model := folder / "models/default").exists():
                pickglass.fit_xray(
                    simulated(folder / "labelled", "xray", 590, objects=17, seed=10), model
                )
            clean, dirty = ([simulate_xray((77, n), count) for n in range(18)] for count in (0, 6))
            report(pickglass.load_model(model).detector, clean, dirty)


if __name__ == "__main__":
    main()
