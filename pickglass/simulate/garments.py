"""The attenuation of a clean garment: cloth, folds, seams and trims."""

import cv2
import numpy as np

from pickglass.models.fields import fixed, smooth_field, wander

_COARSE = 4  # cloth is smooth, so it is drawn small and enlarged
_FINE = 3  # trims are drawn large and reduced, for soft edges


class Garment:
    """One garment thrown on the belt, in a scan of `shape`, (H, W).

    Attributes:
        attenuation: float32 (H, W). The share of the beam that passes is exp(-attenuation).
        size: the scan's width and height, in pixels.
        centre: the garment's x, y.
        reach: half of its width and height, in pixels.
        trims: the x, y of buttons and zips, where an object could hide.
    """

    def __init__(self, rng: np.random.Generator, shape: tuple[int, int], trims: float = 1) -> None:
        """`trims` is a factor on the buttons' size, and on their density and the zips'."""
        self.rng, self._heavier = rng, trims
        self.size = np.array(shape[::-1], float)
        self.centre = self.size * rng.uniform(0.46, 0.54, 2)
        self.reach = self.size * rng.uniform([0.26, 0.3], [0.4, 0.4])
        self.trims: list[np.ndarray] = []  # places where something could hide
        self.attenuation = self._cloth(shape)
        for _ in range(rng.integers(5, 11)):
            self._seam()
        for _ in range(rng.choice([0, 1, 1, 2])):
            self._zip()
        for _ in range(rng.choice([0, 0, 1, 2])):
            self._drawstring()
        self._buttons(int(rng.choice([0, 3, 5, 8])))

    def anywhere(self) -> np.ndarray:
        """A random x, y on the garment."""
        return self.centre + self.reach * self.rng.uniform(-0.8, 0.8, 2)

    def _path(self, longest: float, bend: float) -> np.ndarray:
        start = self.anywhere()
        dx, dy = self.anywhere() - start
        length = np.clip(np.hypot(dx, dy), min(120, longest), longest)
        return wander(self.rng, start, np.arctan2(dy, dx), length, bend)

    def _cloth(self, shape: tuple[int, int]) -> np.ndarray:
        rng = self.rng
        small = (shape[0] // _COARSE, shape[1] // _COARSE)
        layers = np.zeros(small, np.float32)
        corners = np.array([[-1, -1], [0, -1], [1, -1], [1, 1], [0, 1], [-1, 1]])
        for layer in range(rng.integers(4, 9)):  # the body, then sleeves and flaps folded over it
            centre, share = (
                (self.centre, 1.0) if layer < 2 else (self.anywhere(), rng.uniform(0.2, 0.6, 2))
            )
            outline = centre + (corners + rng.normal(0, 0.09, corners.shape)) * self.reach * share
            piece = np.zeros(small, np.uint8)
            cv2.fillPoly(piece, [fixed(outline / _COARSE)], 100, cv2.LINE_AA, 4)
            cv2.polylines(piece, [fixed(outline / _COARSE)], True, 170, 2, cv2.LINE_AA, 4)
            layers += piece
        creases = np.zeros(small, np.uint8)
        for _ in range(rng.integers(25, 60)):
            path = fixed(self._path(rng.uniform(80, 700), 0.3) / _COARSE)
            depth, width = int(rng.integers(30, 130)), int(rng.integers(1, 4))
            cv2.polylines(creases, [path], False, depth, width, cv2.LINE_AA, 4)
        layers += creases * (layers > 0)
        layers *= 1 + 0.1 * smooth_field(rng, small, 40)
        layers = cv2.GaussianBlur(layers, (0, 0), 1.0) * np.float32(rng.uniform(0.05, 0.11) / 100)
        layers *= 1 + np.float32(rng.uniform(0.015, 0.035)) * rng.standard_normal(small, np.float32)
        return cv2.resize(layers, shape[::-1], interpolation=cv2.INTER_LINEAR)

    def add(self, patch: np.ndarray, corner: np.ndarray) -> None:
        """Add a float32 `patch` of attenuation, with its top left at the x, y `corner`."""
        left, top = (int(value) for value in corner)
        target = self.attenuation[
            max(top, 0) : max(top + patch.shape[0], 0), max(left, 0) : max(left + patch.shape[1], 0)
        ]
        target += patch[max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]

    def _strokes(self, paths: list[np.ndarray], width: int, depth: float) -> None:
        points = np.vstack(paths)
        corner = np.floor(points.min(axis=0)) - width - 3
        columns, rows = (points.max(axis=0) - corner + width + 4).astype(int)
        canvas = np.zeros((rows, columns), np.uint8)
        lines = [fixed(path - corner) for path in paths]
        cv2.polylines(canvas, lines, False, 255, width, cv2.LINE_AA, 4)
        self.add(cv2.GaussianBlur(canvas, (3, 3), 0) * np.float32(depth / 255), corner)

    def _ticks(self, path: np.ndarray, pitch: float, offsets: np.ndarray) -> list[np.ndarray]:
        """Short strokes across `path`, each spanning the next pair of `offsets` in turn."""
        along = np.r_[0, np.hypot(*np.diff(path, axis=0).T).cumsum()]
        at = np.arange(0, along[-1], pitch)
        points = np.stack([np.interp(at, along, axis) for axis in path.T], axis=1)
        across = np.gradient(points, axis=0)[:, ::-1] * [1, -1] / pitch
        spans = offsets[np.arange(len(at)) % len(offsets)]
        return list(points[:, None] + across[:, None] * spans[:, :, None])

    def _seam(self) -> None:
        rng = self.rng
        path = self._path(1100, 0.08)
        self._strokes([path], int(rng.integers(5, 13)), rng.uniform(0.05, 0.12))
        if rng.random() < 0.5:
            stitches = self._ticks(path, rng.uniform(7, 11), np.array([[-3.0, 3.0]]))
            self._strokes(stitches, 1, rng.uniform(0.04, 0.1))
        bar_tack = wander(rng, path[-1], rng.uniform(0, 6.3), rng.uniform(8, 20), 0)
        self._strokes([bar_tack], int(rng.integers(3, 6)), rng.uniform(0.08, 0.2))

    def _zip(self) -> None:
        rng = self.rng
        path = self._path(rng.uniform(300, 1500), 0.1)
        depth = rng.uniform(0.6, 1.1) if rng.random() < 0.5 else rng.uniform(0.2, 0.4)
        self._strokes([path], 36, 0.04)
        teeth = self._ticks(path, rng.uniform(5, 7), np.array([[-8.0, 2.0], [-2.0, 8.0]]))
        self._strokes(teeth, 2, depth * self._heavier)
        slider = path[rng.integers(len(path))]
        self._strokes([wander(rng, slider, rng.uniform(0, 6.3), 14, 0)], 22, 0.8)
        puller = wander(rng, slider, rng.uniform(0, 6.3), rng.uniform(45, 75), 0)
        self._strokes([puller], int(rng.integers(12, 19)), rng.uniform(0.5, 0.9))
        self.trims += [puller[-2], path[rng.integers(len(path))]]

    def _drawstring(self) -> None:
        rng = self.rng
        path = self._path(900, 0.7)
        width, depth = int(rng.integers(4, 9)), rng.uniform(0.08, 0.16)
        self._strokes([path], width, depth)
        for knot in (path[1], path[-2], path[rng.integers(len(path))]):
            for _ in range(3):
                loop = wander(
                    rng, knot + rng.normal(0, 2, 2), rng.uniform(0, 6.3), 2.5 * width, 1.5
                )
                self._strokes([loop], width, depth)

    def _buttons(self, count: int) -> None:
        rng = self.rng
        radius = int(rng.integers(14, 34) * self._heavier) * _FINE
        side = 2 * radius + 6 * _FINE
        middle = np.array([side // 2] * 2)
        depth = rng.uniform(0.8, 1.3) if rng.random() < 0.4 else rng.uniform(0.25, 0.6)
        for _ in range(count):
            disc = np.zeros((side, side), np.uint8)
            cv2.circle(disc, middle, radius, 255, -1)
            cv2.circle(disc, middle, int(radius * 0.78), 200, -1)
            for angle in rng.uniform(0, 6.3) + np.arange(4) * np.pi / 2:
                hole = middle + radius * 0.3 * np.array([np.cos(angle), np.sin(angle)])
                cv2.circle(disc, hole.astype(int), radius // 8, 30, -1)
            disc = cv2.resize(disc, (side // _FINE,) * 2, interpolation=cv2.INTER_AREA)
            place = self.anywhere()
            self.add(
                cv2.GaussianBlur(disc, (3, 3), 0) * np.float32(depth * self._heavier / 255),
                place - side / _FINE / 2,
            )
            self.trims.append(place)
