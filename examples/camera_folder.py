"""Simulate a mill's files for docs/walkthrough.md: clean references, and a night of two rolls."""

from pathlib import Path

from PIL import Image

from pickglass.simulate.fabric import simulate_fabric

DEFECTS = {("007", 3): "hole", ("007", 8): "stain", ("007", 14): "knot", ("008", 5): "thick_bar"}
LOST = ("008", 11)  # a frame that the camera never wrote


def write(path: str, seed: int, defect: str | None = None) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(simulate_fabric(seed, "dot", defect, 0.8, shape=(512, 768)).pixels).save(path)


for number in range(3):
    write(f"references/dobby/{number}.png", number)
for roll in ("007", "008"):
    for frame in range(1, 21):
        if (roll, frame) != LOST:
            seed = 100 * int(roll) + frame
            write(f"camera/dobby/{roll}_{frame:04}.png", seed, DEFECTS.get((roll, frame)))
