"""What `fit fabric` makes of references, production and known defects."""

import csv

import cv2
import numpy as np
import pytest

import pickglass
from pickglass import InputError
from pickglass.models.grading import Patch, merge
from pickglass.schemas import Box, Sample
from pickglass.simulate.fabric import DEFECTS, Camera, simulate_fabric
from pickglass.storage.images import decode
from tests.helpers import cli, findings, fit_arrays, items, real_scans, save, write_csv

both = pytest.mark.parametrize("pattern", ["box", "plain"])


def spotted(seed, pattern, at, gain, radius=5):
    frame = simulate_fabric(seed, pattern).pixels
    disc = cv2.circle(np.zeros_like(frame), at, radius, 1, -1) > 0
    frame[disc] = (frame[disc] * gain).clip(0, 255)
    return frame


@both
@pytest.mark.parametrize("defect", DEFECTS)
def test_a_flawed_reference_is_believed_and_blinds_no_other_place(pattern, defect):
    flawed = simulate_fabric(7, pattern, defect, 0.8)
    fitted = fit_arrays(flawed.pixels)
    marks = [Box(*list(mark.values())[:4]) for mark in fitted.figures["marks"]["scan 0"]]
    assert any(flawed.mask[mark.slices].any() for mark in marks)
    assert not findings(fitted.detector, flawed.pixels)
    assert not findings(fitted.detector, simulate_fabric(6, pattern).pixels)
    clean = fit_arrays(simulate_fabric(7, pattern).pixels).detector
    assert fitted.detector.limits.mean() < 1.15 * clean.limits.mean()
    assert findings(fitted.detector, simulate_fabric(8, pattern, defect, 0.6).pixels)


def test_only_the_same_thing_passes_at_a_mark():
    detector = fit_arrays(spotted(0, "plain", (90, 120), 0.8)).detector
    assert not findings(detector, spotted(1, "plain", (90, 120), 0.8))
    assert findings(detector, spotted(1, "plain", (190, 120), 0.8))
    assert findings(detector, spotted(1, "plain", (90, 120), 0.6))
    assert findings(detector, spotted(1, "plain", (90, 120), 1.2))
    assert findings(detector, spotted(1, "plain", (90, 120), 0.8, radius=14))
    assert findings(detector, spotted(1, "plain", (90, 120), 0.8)[:, :250])


@both
@pytest.mark.parametrize(("count", "unlabelled"), [(1, False), (8, False), (12, True)])
def test_the_cameras_marks_pass(pattern, count, unlabelled):
    camera = Camera(specks=((40, 200), (180, 60)), seams=(130, 131))

    def frame(seed, defect=None):
        return simulate_fabric(seed, pattern, defect, 0.7, camera=camera).pixels

    assert findings(fit_arrays(simulate_fabric(0, pattern).pixels).detector, frame(0))
    detector = fit_arrays(*map(frame, range(count)), unlabelled=unlabelled).detector
    assert sum(bool(findings(detector, frame(seed))) for seed in range(20, 40)) <= 2
    assert all(findings(detector, frame((1, n), defect)) for n, defect in enumerate(DEFECTS))


def test_flaws_in_every_reference_raise_no_limit():
    places = np.random.default_rng(0).integers(10, 246, (36, 2)).tolist()
    flawed = [spotted(n, "plain", places[n], 0.5) for n in range(16)]
    detector = fit_arrays(*flawed).detector
    clean = fit_arrays(*(simulate_fabric(n, "plain").pixels for n in range(16))).detector
    assert detector.limits.mean() < 1.05 * clean.limits.mean()
    assert not any(findings(detector, frame) for frame in flawed)
    assert sum(bool(findings(detector, spotted(99, "plain", at, 0.5))) for at in places[16:]) >= 16


def test_a_reference_of_another_style_is_named():
    frames = [simulate_fabric(n, "plain" if n < 4 else "dot").pixels for n in range(5)]
    said = {step.title: step.text for step in fit_arrays(*frames).steps}
    assert said["Unlike the other references"].startswith("scan 4 (")


def test_a_seam_is_forgiven_in_frames_of_any_height():
    def frame(seed, height):
        return simulate_fabric(
            seed, "plain", shape=(height, 300), camera=Camera(seams=(99,))
        ).pixels

    assert not findings(fit_arrays(frame(0, 256)).detector, frame(1, 400))


def test_one_wrong_dismissal_loses_no_other_defect():
    defective = [simulate_fabric((3, n), "plain", DEFECTS[n % 7], 0.6).pixels for n in range(14)]
    worst = simulate_fabric(2, "plain", "thick_bar", 1).pixels
    detector = fit_arrays(simulate_fabric(0, "plain").pixels, worst).detector
    assert not findings(detector, worst)
    assert all(findings(detector, frame) for frame in defective)


def test_a_known_defect_lowers_one_limit():
    references = [simulate_fabric(n, "plain").pixels for n in range(4)]
    before = fit_arrays(*references).detector
    faint = next(
        frame
        for gain in np.arange(0.85, 1, 0.003)
        if not findings(before, frame := spotted(9, "plain", (90, 120), gain))
    )
    after = fit_arrays(*references, defects=[Sample(faint, (Box(85, 115, 10, 10),))]).detector
    assert (after.limits < before.limits).sum() == 1
    assert findings(after, faint)[0].holds(90, 120)
    assert not any(findings(after, frame) for frame in references)
    mislabelled = Sample(simulate_fabric(9, "plain").pixels)
    assert (fit_arrays(*references, defects=[mislabelled]).detector.limits == before.limits).all()


@both
@pytest.mark.long
def test_production_is_sorted(tmp_path, pattern):
    bad = {f"{n:02}.png": DEFECTS[n // 6] for n in range(0, 36, 6)}
    for name in (f"{n:02}.png" for n in range(45)):
        frame = simulate_fabric(int(name[:2]), pattern, bad.get(name), 0.7).pixels
        save(tmp_path / "week" / name, frame)
    save(tmp_path / "week/03.png", simulate_fabric(3, "dot").pixels)
    save(tmp_path / "week/05.png", np.zeros((256, 256), "u1"))
    (tmp_path / "week/07.png").write_bytes(b"\x89PNG")
    (model,) = pickglass.fit_fabric(tmp_path / "week", tmp_path / "model", unlabelled=True)
    with (tmp_path / "model/learned/set-aside.csv").open(encoding="utf-8-sig") as file:
        aside = {row["id"] for row in csv.DictReader(file)}
    assert aside >= {*bad, "03.png", "05.png", "07.png"}
    assert len(aside) <= 10  # one clean frame at most
    assert model.card["fit"]["vitals"]["brightness"][2] == 45 - len(aside)
    assert not findings(model.detector, simulate_fabric(99, pattern).pixels)
    for n, defect in enumerate(DEFECTS):
        assert findings(model.detector, simulate_fabric((5, n), pattern, defect, 0.6).pixels)


def test_a_running_defect_in_production_is_not_taken_for_a_seam():
    frames = [
        simulate_fabric(n, "plain", camera=Camera(seams=(99, 100) * (n < 4))).pixels
        for n in range(20)
    ]
    detector = fit_arrays(*frames, unlabelled=True).detector
    assert [bool(findings(detector, frame)) for frame in frames] == [n < 4 for n in range(20)]


@pytest.mark.long
def test_fit_names_marks_and_checks_itself(tmp_path):
    save(tmp_path / "twill/good/a.png", simulate_fabric(0, "plain").pixels)
    save(tmp_path / "twill/good/b.png", spotted(1, "plain", (88, 120), 0.6))
    save(tmp_path / "twill/defect/c.png", simulate_fabric(2, "plain", "hole", 1).pixels)
    save(tmp_path / "twill/defect/d.png", simulate_fabric(3, "plain").pixels)
    said = cli("fit", "fabric", tmp_path / "twill", "-o", tmp_path / "model").stdout
    assert "good/b.png at x " in said
    assert "2 of 2 references pass. 1 of 2 scans labelled defective are flagged." in said
    assert "from the clean cloth: defect/d.png." in said
    assert list((tmp_path / "model/learned").glob("*marks-in-the-references.png"))


def test_a_blank_among_many_references_is_refused(tmp_path):
    for n in range(29):
        save(tmp_path / f"refs/{n:02}.png", simulate_fabric(n, "plain", shape=(96, 96)).pixels)
    save(tmp_path / "refs/29.png", np.full((96, 96), 120, "u1"))
    with pytest.raises(InputError, match=r"29\.png: blank"):
        pickglass.fit_fabric(tmp_path / "refs", tmp_path / "model")


def test_a_subfolder_is_a_style(tmp_path):
    for pattern in ("box", "dot"):
        save(tmp_path / f"refs/{pattern}/monday/1.png", simulate_fabric(0, pattern).pixels)
    models = pickglass.fit_fabric(tmp_path / "refs", tmp_path / "models")
    assert [model.name for model in models] == ["box", "dot"]
    assert findings(models[0].detector, simulate_fabric(1, "dot").pixels)
    assert not findings(models[1].detector, simulate_fabric(1, "dot").pixels)
    with pytest.raises(InputError, match="is a model folder"):
        pickglass.fit_fabric(tmp_path / "models/box", tmp_path / "again")
    save(tmp_path / "refs/stray.png", simulate_fabric(0).pixels)
    with pytest.raises(InputError, match=r"stray\.png belongs to none"):
        pickglass.fit_fabric(tmp_path / "refs", tmp_path / "again")


@pytest.mark.long
def test_the_mask_is_stored_and_shade_is_recorded(tmp_path):
    mask = np.zeros((256, 256), "u1")
    mask[100:140, 70:110] = 255
    save(tmp_path / "refs/1.png", simulate_fabric(0, "plain").pixels)
    path = save(tmp_path / "refs/clamp.png", mask)
    assert not cli("fit", "fabric", path.parent, "--ignore", path, "-o", tmp_path / "m").returncode
    path.unlink()
    save(tmp_path / "scans/inside.png", spotted(1, "plain", (90, 120), 0.1))
    save(tmp_path / "scans/outside.png", spotted(1, "plain", (190, 120), 0.1, radius=9))
    run = pickglass.audit(tmp_path / "scans", tmp_path / "m", tmp_path / "run")
    found = items(run.url)
    assert [row["verdict"] for row in found.values()] == ["pass", "reject"]
    assert found["inside.png"]["inspected_area"] == 256**2 - 40**2
    assert abs(found["inside.png"]["shade_delta_l"]) < 8
    assert run.findings["label"].to_pylist() == ["hole"]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.full((256, 256), 255, "u1"), "all white"),
        (np.zeros((256, 256), "u1"), "all dark"),
        (np.eye(128, dtype="u1") * 255, "wrong size"),
    ],
)
def test_a_useless_mask_is_refused(tmp_path, mask, message):
    reference = save(tmp_path / "1.png", simulate_fabric(0).pixels)
    with pytest.raises(InputError, match=message):
        pickglass.fit_fabric(
            reference, tmp_path / "model", ignore=save(tmp_path / "mask.png", mask)
        )


def test_a_hole_keeps_its_kind_when_findings_join():
    joined = merge([Patch(0, 9, 0, 9, "hole"), Patch(5, 20, 0, 9, "unknown")], 5)
    assert [each.label for each in joined] == ["hole"]


@pytest.mark.parametrize("style", ["aitex-01", "aitex-06", "tilda-fine"])
@pytest.mark.long
def test_real_references_pass_and_so_do_most_other_frames(style):
    """These show a seam in the sensor, a roller and a speck on the lens."""
    paths = sorted((real_scans("cloth") / style / "good").iterdir())[:20]
    frames = [decode(path.read_bytes()) for path in paths]
    detector = fit_arrays(*frames[:8]).detector
    flagged = [bool(findings(detector, frame)) for frame in frames]
    assert not any(flagged[:8])
    assert sum(flagged) <= 2


@pytest.mark.long
def test_a_clean_night_of_real_weaves_shows_no_drift(tmp_path):
    folder = real_scans("weaves")
    pickglass.fit_fabric(folder / "manifest.parquet", tmp_path / "models", split="reference")
    rows = [{"image_path": path, "model": path.parts[-3]} for path in folder.glob("*/good/*")]
    run = pickglass.audit(
        write_csv(tmp_path / "night.csv", rows), tmp_path / "models", tmp_path / "run"
    )
    assert run.summary["drift"] == []


def test_an_output_that_cannot_be_written_is_refused_before_fitting(tmp_path):
    (tmp_path / "unmounted").symlink_to(tmp_path / "gone")
    (tmp_path / "file").touch()
    for folder in ("unmounted", "file"):
        with pytest.raises(InputError, match="cannot write a model to"):
            pickglass.fit_fabric(simulate_fabric(0).pixels, tmp_path / folder / "twill")
    assert {each.name for each in tmp_path.iterdir()} == {"unmounted", "file"}
