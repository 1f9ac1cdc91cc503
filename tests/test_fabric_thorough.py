import json
import os
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import safetensors.numpy
import torch
from huggingface_hub import hf_hub_download

import pickglass
from pickglass import InputError
from pickglass.models import networks
from pickglass.models.fabric.default.frame import Frame
from pickglass.models.fabric.thorough.backbone import BLOCKS, Backbone
from pickglass.models.fabric.thorough.design import Design
from pickglass.models.fabric.thorough.learning import Patches
from pickglass.schemas import Box
from pickglass.simulate.fabric import simulate_fabric
from pickglass.storage.backbone import HUB_NAME, read_backbone
from tests.helpers import ROOT, cli, findings, fit_arrays, items, pretrained_network, save
from tests.prints import SIDE, flowers, frame_of
from tests.servers import free_ports


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its reference has a flaw, and its network comes from a file."""
    folder = tmp_path_factory.mktemp("thorough")
    reference = save(folder / "flawed.png", simulate_fabric(1000, defect="hole", strength=1).pixels)
    network = hf_hub_download(HUB_NAME, "model.safetensors")
    return pickglass.fit_fabric(reference, folder / "box", method="thorough", network=network)[0]


def unreachable_hub(cache):
    nowhere = f"http://127.0.0.1:{free_ports(1)[0]}"
    return os.environ | {"HF_ENDPOINT": nowhere, "HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}


def test_the_backbone_is_timms():
    import timm

    oracle = timm.create_model(f"hf-hub:{HUB_NAME}", pretrained=True, dynamic_img_size=True).eval()
    image = np.random.default_rng(0).normal(0, 1, (1, 3, 70, 112)).astype("f4")
    with torch.no_grad():
        (tokens,) = oracle.forward_intermediates(torch.from_numpy(image), [BLOCKS - 1])[1]
    expected = torch.nn.functional.layer_norm(tokens.permute(0, 2, 3, 1), [384])
    found = networks.predict(Backbone.of(pretrained_network()), image)
    np.testing.assert_allclose(found, expected, atol=0.05)  # its weights are kept as float16


def test_the_network_is_read_as_transformers_saves_it_too():
    folder = os.path.dirname(hf_hub_download("facebook/dinov2-small", "model.safetensors"))
    np.testing.assert_equal(read_backbone(folder), pretrained_network())


def test_the_discriminant_is_fishers():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    rng = np.random.default_rng(0)
    defective = rng.random(20_000) < 0.2
    features = rng.normal(0, [1, 2, 1.5, 1], (20_000, 4)) + defective[:, None] * [1, 2, 0, -1]
    ours = Patches(features, defective, np.zeros(20_000)).discriminant()
    theirs = LinearDiscriminantAnalysis().fit(features, defective).decision_function(features)
    assert np.corrcoef(features @ ours.whitening @ ours.direction, theirs)[0, 1] > 0.998


@pytest.mark.long
def test_a_missing_or_wrong_network_is_a_clear_error(tmp_path):
    reference = save(tmp_path / "clean.png", simulate_fabric(0).pixels)
    (tmp_path / "text").write_text("no weights")
    safetensors.numpy.save_file({"cls_token": np.zeros(3)}, tmp_path / "other")
    for name, cause in (
        ("none", "cannot read"),
        ("text", "cannot read"),
        ("other", "not DINOv2-S"),
    ):
        with pytest.raises(InputError, match=cause):
            pickglass.fit_fabric(
                reference, tmp_path / "m", method="thorough", network=tmp_path / name
            )
    arguments = "fit", "fabric", reference, "-o", tmp_path / "m", "--method=thorough"
    done = cli(*arguments, env=unreachable_hub(tmp_path / "cache"))
    assert (done.returncode, "cannot download" in done.stderr) == (2, True)
    assert "--network" in done.stderr
    assert not (tmp_path / "m").exists()


@pytest.mark.long
def test_an_audit_needs_no_hub(tmp_path, model, fabric_set):
    arguments = "audit", fabric_set, "--model", model.url, "-o", tmp_path / "run", "--workers=1"
    assert cli(*arguments, env=unreachable_hub(tmp_path / "cache")).returncode == 0
    found = items(pickglass.Run.open(tmp_path / "run"))
    assert len(found) == 14
    assert all(
        (row["verdict"] == "pass") == ("good" in row["image_path"]) for row in found.values()
    )


@pytest.mark.long
def test_a_references_flaw_passes_at_its_own_place_only(model):
    flawed = simulate_fabric(1000, defect="hole", strength=1).pixels
    assert not findings(model.detector, flawed)
    moved = model.detector.score(model.detector.normalize(np.ascontiguousarray(flawed[::-1, ::-1])))
    assert min(moved.by_filters.max(), moved.by_network.max()) > 1


@pytest.mark.long
def test_what_is_ignored_scores_nothing(model):
    sample = simulate_fabric(3, defect="stain", strength=1)
    ignore = cv2.dilate(sample.mask.view("u1"), None, iterations=8) > 0
    masked = replace(model.detector, camera=replace(model.detector.camera, ignore=ignore))
    assert findings(model.detector, sample.pixels)
    assert not findings(masked, sample.pixels)


@pytest.mark.long
def test_explaining_shows_the_network(tmp_path, model, fabric_set):
    steps = pickglass.explain(fabric_set / "defect/fabric-00003.png", model.url)
    assert [step.title for step in steps[-3:]] == ["Network", "Score map", "Findings"]


def test_a_model_of_format_2_still_gives_its_results(tmp_path):
    """Its weights are kept here without the network's, which are not ours."""
    stored = ROOT / "tests/format-2/thorough"
    card = json.loads((stored / "model.json").read_text())
    arrays = safetensors.numpy.load_file(stored / "own.safetensors") | pretrained_network()
    weights = tmp_path / f"weights-{card['weights_sha256'][:12]}.safetensors"
    safetensors.numpy.save_file(arrays, weights)
    shutil.copy(stored / "model.json", tmp_path)
    outcome = pickglass.load_model(tmp_path).inspect(stored / "scan.png")
    expected = json.loads((stored / "outcome.json").read_text())
    assert outcome.verdict == expected["verdict"]
    assert outcome.score == pytest.approx(expected["score"], rel=0.02)


@pytest.mark.long
def test_styles_share_one_network_in_memory(model):
    again = type(model.detector).from_state(*model.detector.state())
    assert again.opinion.backbone is model.detector.opinion.backbone


@pytest.mark.parametrize("seed", range(3))
def test_what_a_design_never_does_is_flagged(seed):
    def frame(pixels):
        return Frame(np.ascontiguousarray(pixels, "u1"), Box(0, 0, SIDE, SIDE), (SIDE, SIDE))

    cloth, (y, x) = flowers(seed), np.mgrid[:SIDE, :SIDE][..., None]
    design = Design.learn([frame(frame_of(cloth, (0, n))[0]) for n in range(8)])
    for pixels in (frame_of(cloth, (1, n))[0] for n in range(4)):
        assert design.scores(frame(pixels)).max() < 1
        assert design.scores(frame(pixels * 0.85)).max() < 1
        for spoiled in (
            pixels[..., [1, 2, 0]],
            pixels * (abs(y - 100) > 2),
            pixels * (1 - 0.4 * (x < 160)),
            pixels * (1 - 0.5 * np.exp(-((np.hypot(x - 150, y - 170) / 95) ** 2))),
        ):
            assert design.scores(frame(spoiled)).max() > 1


@pytest.mark.slow
def test_a_print_is_for_the_thorough_method():
    cloth = flowers(7)
    references = [frame_of(cloth, (0, n))[0] for n in range(6)]
    assert "--method thorough" in fit_arrays(*references).steps[-1].text
    assert "thorough" not in fit_arrays(simulate_fabric(0).pixels).steps[-1].text
    detector = fit_arrays(*references, method="thorough").detector
    assert not any(findings(detector, frame_of(cloth, (1, n))[0]) for n in range(4))
    for n, defect in enumerate(("hole", "stain", "netting")):
        pixels, box = frame_of(cloth, (2, n), defect)
        assert any(box.holds(*each.centre) for each in findings(detector, pixels))
    stored = type(detector).from_state(*detector.state())
    assert findings(stored, frame_of(cloth, (1, 0))[0] // np.uint8([2] * 160 + [1] * 160)[:, None])
    (other,) = findings(detector, frame_of(flowers(8), 0)[0])
    assert other.label.startswith("another")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
def test_cuda_gives_the_cpus_verdicts(monkeypatch, tmp_path, model, fabric_set):
    cuda = pickglass.audit(fabric_set, model.url, tmp_path / "cuda").items
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cpu = pickglass.audit(fabric_set, model.url, tmp_path / "cpu").items
    assert cuda["verdict"] == cpu["verdict"]
    np.testing.assert_allclose(cuda["score"], cpu["score"], rtol=1e-3)
