"""Labels as tools export them, and layouts as public sets have them."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass import InputError, open_manifest
from pickglass.schemas import Box
from tests.helpers import save

WIDTH, HEIGHT = 200, 100
SCAN = np.random.default_rng(0).integers(50, 200, (HEIGHT, WIDTH), "u1")
MASK = np.pad(np.full((10, 10), 255, "u1"), ((40, 50), (20, 170)))


def listed(folder, content):
    """By id. A file is an array, text, or anything else as JSON."""
    for name, each in content.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(each, np.ndarray):
            save(folder / name, each)
        else:
            (folder / name).write_text(each if isinstance(each, str) else json.dumps(each))
    return {row.id: row for row in open_manifest(folder).rows()}


def coco(names, boxes):
    """The boxes are all in the first image."""
    return {
        "images": [
            {"id": n, "file_name": name, "width": WIDTH, "height": HEIGHT}
            for n, name in enumerate(names)
        ],
        "annotations": [{"image_id": "0", "category_id": 5, "bbox": box} for box in boxes],
        "categories": [{"id": 5, "name": "pin"}],
    }


def exports(x, y, w, h):
    """Each tool's files for a box in `images/a.png`, and for none in `images/b.png`."""
    right, bottom = x + w, y + h
    corners = [(x, y), (right, y), (right, bottom), (x, bottom)]
    shares = " ".join(f"{a / WIDTH} {b / HEIGHT}" for a, b in corners)
    centred = f"{(x + w / 2) / WIDTH} {(y + h / 2) / HEIGHT} {w / WIDTH} {h / HEIGHT}"
    names = {"data.yaml": "names: [clip, pin]"}

    def voc(*edges):
        tags = zip(("xmin", "ymin", "xmax", "ymax"), edges, strict=True)
        box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
        thing = f"<object><name>pin</name><bndbox>{box}</bndbox></object>"
        return {
            "Annotations/a.xml": f"<annotation>{thing}</annotation>",
            "Annotations/b.xml": "<annotation/>",
        }

    def cvat(shape):
        size = f'width="{WIDTH}" height="{HEIGHT}"'
        images = f'<image name="a.png" {size}>{shape}</image><image name="b.png" {size}/>'
        return {"annotations.xml": f"<annotations><version>1.1</version>{images}</annotations>"}

    def labelme(kind, points):
        shape = {"label": "pin", "shape_type": kind, "points": points}
        return {
            f"images/{name}.json": {"shapes": shapes, "imagePath": "..\\old\\renamed.png"}
            for name, shapes in (("a", [shape]), ("b", []))
        }

    size = {"original_width": WIDTH, "original_height": HEIGHT}
    upright = {"x": x / 2, "y": y, "width": w / 2, "height": h, "rectanglelabels": ["pin"]}
    turned = upright | {"x": right / 2, "width": h / 2, "height": w, "rotation": 90}
    addresses = "/data/upload/3/0a1b2c3d-a.png", "/data/local-files/?d=cloth%20x/images/b.png"

    def studio(value):
        results = [size | {"id": "r", "value": value}], []
        tasks = zip(addresses, results, strict=True)
        return {
            "export.json": [
                {"data": {"image": a}, "annotations": [{"result": r}]} for a, r in tasks
            ]
        }

    def brush():
        """Runs of values that are all alike: blank up to each row's paint, and then paint."""
        ends = [4 * (row * WIDTH + edge) for row in range(y, bottom) for edge in (x, right)]
        bits = f"{4 * WIDTH * HEIGHT:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
        for number, length in enumerate(np.diff([0, *ends, 4 * WIDTH * HEIGHT]).tolist()):
            for piece in filter(None, [length // 2, length - length // 2]):
                bits += f"111{piece - 1:016b}{255 * (number % 2):08b}"
        return {"rle": np.packbits([*map(int, bits)]).tolist(), "brushlabels": ["pin"]}

    middle = {"x": x + w / 2, "y": y + h / 2, "width": w, "height": h}
    return [
        voc(x + 1, y + 1, right, bottom),
        {"annotations/all.json": coco(["a.png", "C:\\work\\images\\b.png"], [[x, y, w, h]])},
        names | {"labels/a.txt": f"1 {centred}\n"},
        names | {"labels/a.txt": f"1 {centred} 0.9\r\n", "labels/b.txt": ""},
        names | {"labels/a.txt": f"1 {shares} 0.95\n"},
        {"obj.names": "clip\npin", "images/a.txt": f"1 {shares}", "images/b.txt": ""},
        cvat(f'<box label="pin" xtl="{x}.00" ytl="{y}" xbr="{right}" ybr="{bottom}"/>'),
        cvat(f'<polygon label="pin" points="{";".join(f"{a},{b}" for a, b in corners)}"/>'),
        cvat(f'<mask label="pin" rle="0, 9" left="{x}" top="{y}" width="{w}" height="{h}"/>'),
        labelme("rectangle", [(right, bottom), (x, y)]),
        labelme("polygon", corners),
        studio(upright),
        studio(turned),
        studio(brush()),
        studio({"points": [(a / 2, b) for a, b in corners], "polygonlabels": ["pin"]}),
        {
            "min.json": [
                {"image": addresses[0], "annotation_id": 1, "label": [size | upright]},
                {"image": addresses[1], "annotation_id": 2},
            ]
        },
        {
            "images/_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
            f"a.png,{WIDTH},{HEIGHT},pin,{x},{y},{right},{bottom}\nb.png,{WIDTH},{HEIGHT},,,,,\n"
        },
        {
            "images/_annotations.createml.json": [
                {"image": "a.png", "annotations": [{"label": "pin", "coordinates": middle}]},
                {"image": "b.png", "annotations": []},
            ]
        },
    ]


PAIR = {"images/a.png": SCAN, "images/b.png": SCAN}


@given(st.integers(0, 150), st.integers(0, 50), st.integers(1, 50), st.integers(1, 50))
def test_a_box_comes_back_from_every_tool(tmp_path_factory, x, y, width, height):
    for labels in exports(x, y, width, height):
        rows = listed(folder := tmp_path_factory.mktemp("set"), PAIR | labels)
        assert [(row.label, row.boxes) for row in rows.values()] == [
            (1, (Box(x, y, width, height, "pin"),)),
            (0, ()),
        ], labels
        assert not open_manifest(folder).sheet.skipped


@pytest.mark.parametrize("labels", exports(10, 20, 30, 40), ids=range(18))
def test_a_garbled_label_file_is_read_or_refused_by_name(tmp_path, labels):
    rng, outcomes = np.random.default_rng(0), set()
    for name, content in labels.items():
        text = content if isinstance(content, str) else json.dumps(content)
        for place in rng.integers(0, len(text) + 1, 25):
            junk = rng.choice(["", "null", "-", '"', "1e999", "[]", "nan", "<", " ", "\0"])
            garbled = text[:place] + junk + text[place + rng.integers(4) :]
            with contextlib.suppress(InputError):
                outcomes.add(len(listed(tmp_path, PAIR | labels | {name: garbled})))
    assert outcomes == {2}


def summary(rows):
    return {
        name: (row.model, row.columns.get("split"), row.label, len(row.mask_urls))
        for name, row in rows.items()
    }


def test_the_layouts_of_public_sets(tmp_path):
    scans = {
        "loco/test/good/000.png": ("loco", "test", 0, 0),
        "loco/test/flaw/000.png": ("loco", "test", 1, 2),
        "loco/test/flaw/001.png": ("loco", "test", 1, 1),
        "two/test_public/good/0.png": ("two", "test_public", 0, 0),
        "two/test_public/bad/0.png": ("two", "test_public", 1, 1),
        "two/test_private/0.png": ("two", "test_private", None, 0),
        "visa/Data/Images/Normal/000.JPG": ("visa", "train", 0, 0),
        "visa/Data/Images/Anomaly/000.JPG": ("visa", "test", 1, 1),
        "aitex/NODefect_images/2306881/0001_000_05.png": ("aitex", None, 0, 0),
        "aitex/Defect_images/0044_019_04.png": ("aitex", None, 1, 2),
        "voc/JPEGImages/a.png": (None, None, None, 1),
    }
    drawn = [
        *(f"loco/ground_truth/flaw/{name}.png" for name in ("000/000", "000/001", "001/000")),
        "two/test_public/ground_truth/bad/0_mask.png",
        "visa/Data/Masks/Anomaly/000.png",
        *(f"aitex/Mask_images/0044_019_04_mask{n}.png" for n in (1, 2)),
        *(f"voc/Segmentation{kind}/a.png" for kind in ("Class", "Object", "ClassVisualization")),
    ]
    splits = "object,split,label,image,mask\n" + "\n".join(
        f"visa,{split},{label.lower()},visa/Data/Images/{label}/000.JPG,"
        for split, label in (("train", "Normal"), ("test", "Anomaly"))
    )
    content = dict.fromkeys(scans, SCAN) | dict.fromkeys(drawn, MASK)
    rows = listed(tmp_path, content | {"split_csv/1cls.csv": splits})
    assert summary(rows) == scans
    assert rows["loco/test/flaw/001.png"].mask_url.endswith("flaw/001/000.png")


def test_a_label_never_goes_to_a_namesake(tmp_path):
    box = [10, 20, 30, 40]
    rows = listed(
        tmp_path,
        dict.fromkeys(["good/1.png", "defect/1.png", "good/2.png", "test/hole/3.png"], SCAN)
        | dict.fromkeys(["images/train/f.png", "images/val/f.png", "images/val/g.png"], SCAN)
        | {
            "some.json": coco(["defect/1.png"], [box]),
            "gone.json": coco(["defect/2.png"], [box]),
            "ground_truth/cut/3_mask.png": MASK,
            "annotations/instances_train.json": coco(["f.png", "g.png"], [box]),
            "annotations/instances_val.json": coco(["f.png"], []),
        },
    )
    assert {name for name, row in rows.items() if row.boxes or row.mask_url} == {
        "defect/1.png",
        "images/train/f.png",
    }
    assert (rows["images/val/g.png"].label, open_manifest(tmp_path).sheet.absent) == (None, 2)


@pytest.mark.parametrize(
    "labels",
    [{"all.json": coco(["1.png"], [])}, {"masks/1.png": MASK}, {"labels/1.txt": "0 .5 .5 .1 .1"}],
)
def test_a_name_that_could_mean_two_scans_names_both(tmp_path, labels):
    with pytest.raises(InputError, match=r"monday/1\.png or tuesday/1\.png"):
        listed(tmp_path, {"monday/1.png": SCAN, "tuesday/1.png": SCAN} | labels)


def test_labels_that_contradict_each_other_or_their_scan_are_refused(tmp_path):
    one, other = exports(10, 20, 30, 40), exports(90, 20, 30, 40)
    assert listed(tmp_path / "same", PAIR | one[0] | one[1])["images/a.png"].boxes
    with pytest.raises(InputError, match="differently"):
        listed(tmp_path / "other", PAIR | one[0] | other[1])
    with pytest.raises(InputError, match="drawn on 200x100 pixels, and it has 100x200"):
        listed(tmp_path / "turned", PAIR | one[1] | {"images/a.png": SCAN.T.copy()})


def test_a_scanners_own_files_and_a_broken_scan_stop_nothing(tmp_path):
    notes = {"1.txt": "20270105 80 kV 1.5 mA 300", "2.txt": "", "1.xml": "<scan", "1.json": "{"}
    rows = listed(tmp_path / "a", {"1.png": SCAN, "2.png": SCAN} | notes)
    assert [row.label for row in rows.values()] == [None, None]
    rows = listed(tmp_path / "b", {"1.png": "cut short", "1.txt": "0 .5 .5 .1 .1"})
    assert (rows["1.png"].label, rows["1.png"].boxes) == (1, None)


def test_scans_of_goods_called_masks_are_inspected(tmp_path):
    rows = listed(
        tmp_path, dict.fromkeys(["gowns/1.png", "1.png", "masks/1.png", "1_mask.png"], SCAN)
    )
    assert len(rows) == 4


def test_a_label_for_a_folder_or_split_that_is_not_here_goes_to_nobody(tmp_path):
    box = [[10, 20, 30, 40]]
    days = dict.fromkeys(["day2/1.png", "day2/2.png"], SCAN)
    rows = listed(tmp_path / "a", days | {"c.json": coco(["day1/1.png", "day2/2.png"], box)})
    assert [row.label for row in rows.values()] == [None, 0]
    rows = listed(tmp_path / "b", {"train/1.png": SCAN, "valid/c.json": coco(["1.png"], box)})
    assert rows["train/1.png"].label is None
