import json
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pickglass
from pickglass import InputError, open_manifest
from tests.helpers import save, write_csv, write_parquet

CLEAN = "id,image_path,label,lot\n007,sub/é 1.png,0,0042\n8,b.png,1,x\n"
PIXELS = np.zeros((50, 100), "u1")


def read(path):
    return [
        (row.id, row.url, row.label, row.columns.get("lot")) for row in open_manifest(path).rows()
    ]


def expected(folder):
    return [("007", f"{folder}/sub/é 1.png", 0, "0042"), ("8", f"{folder}/b.png", 1, "x")]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(",", ", ").encode(),
        CLEAN.replace("id,image_path,label,lot", " ID ,Image Path,LABEL,Lot").encode(),
        CLEAN.replace("\n", "\n\n,,,\n").encode(),
        CLEAN.replace("\n", ",,\n").encode(),
        ("Night shift, line 2,,\n\n" + CLEAN).encode(),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        CLEAN.replace("/", "\\").encode(),
        CLEAN.replace(",0,", ",Good,").replace(",1,", ",NG,").encode(),
        CLEAN.replace(",0,", ",FALSE,").replace(",1,", ",1.0,").encode(),
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, data):
    (tmp_path / "m.csv").write_bytes(data)
    assert read(tmp_path / "m.csv") == expected(tmp_path)


@pytest.mark.parametrize("kind", [pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
@pytest.mark.parametrize("labels", [[False, True], [0.0, 1.0], ["clean", "defective"]])
def test_parquet_however_typed(tmp_path, kind, labels):
    text = {"id": ["007", "8"], "image_path": ["sub/é 1.png", "b.png"], "lot": ["0042", "x"]}
    extras = {
        "label": labels,
        "mask_path": pa.nulls(2),
        "boxes": pa.nulls(2),
        "at": pa.array([1, 2], pa.timestamp("ns")),
    }
    pq.write_table(
        pa.table({name: pa.array(values, kind) for name, values in text.items()} | extras),
        tmp_path / "m.parquet",
    )
    assert read(tmp_path / "m.parquet") == expected(tmp_path)


def test_a_partitioned_folder_from_duckdb(tmp_path):
    rows = "VALUES ('007', 'sub/é 1.png', 0, '0042'), ('8', 'b.png', 1, 'x')"
    duckdb.sql(
        f"COPY (FROM ({rows}) t(id, image_path, label_index, lot)) TO "
        f"'{tmp_path}/m' (FORMAT parquet, PARTITION_BY (lot))"
    )
    (tmp_path / "m/_SUCCESS").touch()
    assert read(tmp_path / "m") == expected(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("image_path\n", "is empty"),
        ("file,label\na.png,1\n", "no `image_path` column"),
        ("image_path,label\na.png,0\nb.png,maybe\n", "row 3: the label 'maybe'"),
        ("image_path,label\n,1\n", "row 2: `image_path` is empty"),
        ("image_path,label\na,b.png,1\n", "row 2: more cells"),
        ('image_path,label\n"a.png,1\nb.png,0\n', "not closed"),
        ("image_path,Label,label\na.png,1,0\n", "twice"),
        ("image_path,boxes\na.png,[1]\n", "cannot read the boxes"),
        ("image_path,control\na.png,yes\n", "what is expected"),
        ('image_path,position_mm\na.png,"1,200"\n', "ambiguous"),
    ],
)
def test_bad_manifests_give_the_row_and_the_fix(tmp_path, text, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "m.csv")


def test_splits(tmp_path):
    path = write_parquet(
        tmp_path / "m.parquet", [{"image_path": name, "split": name} for name in ("train", "test")]
    )
    assert [row.id for row in open_manifest(path, "test").rows()] == ["test"]
    with pytest.raises(InputError, match="it has test, train"):
        list(open_manifest(path, "tset").rows())


def test_folders_skip_litter_and_say_what_else(tmp_path):
    scans = ["a [1] #2 100%?.PNG", "b\\c.jpg", "no-extension", "sub/é.tif"]
    for name in [*scans, "run/masks/x.png"]:
        save(tmp_path / name, PIXELS, format="PNG")
    for name in ("Thumbs.db", ".DS_Store", "._a.png", "notes.txt", "run/pickglass.json"):
        (tmp_path / name).write_text("x")
    manifest = open_manifest(tmp_path)
    assert [row.url for row in manifest.rows()] == [f"{tmp_path}/{name}" for name in scans]
    assert manifest.sheet.skipped == ["notes.txt"]
    assert [row.id for row in open_manifest(tmp_path / scans[0]).rows()] == scans[:1]
    assert [row.id for row in open_manifest(f"{tmp_path}/**/*.tif").rows()] == scans[-1:]
    with pytest.raises(InputError, match="nothing matches"):
        open_manifest(f"{tmp_path}/*.bmp")


def listed(folder, names):
    for name in names:
        save(folder / name, PIXELS)
    table, _ = pickglass.write_manifest(folder, folder / "m.parquet")
    return {row["id"]: row for row in table.to_pylist()}


def test_mvtec_folders(tmp_path):
    names = [
        "train/good/0.png",
        "test/good/0.png",
        "test/cut/0.png",
        "test/hole/0.png",
        "ground_truth/cut/0_mask.png",
        "ground_truth/hole/0_mask.png",
    ]
    rows = listed(tmp_path, [f"carpet/{name}" for name in names])
    assert [
        (row["model"], row["split"], row["label"], row["defect_type"], row["mask_path"])
        for row in rows.values()
    ] == [
        ("carpet", "test", 1, "cut", "carpet/ground_truth/cut/0_mask.png"),
        ("carpet", "test", 0, None, None),
        ("carpet", "test", 1, "hole", "carpet/ground_truth/hole/0_mask.png"),
        ("carpet", "train", 0, None, None),
    ]


def test_good_and_defect_folders(tmp_path):
    rows = listed(tmp_path, ["good/1.png", "defect/1.png", "masks/1.png", "defect/face_mask.png"])
    assert {name: (row["label"], row["mask_path"]) for name, row in rows.items()} == {
        "good/1.png": (0, None),
        "defect/1.png": (1, "masks/1.png"),
        "defect/face_mask.png": (1, None),
    }
    with pytest.raises(InputError, match="already exists"):
        listed(tmp_path, [])


def test_pages_become_rows_and_paths_follow_the_manifest(tmp_path):
    from PIL import Image

    save(tmp_path / "scans/a.tif", PIXELS, save_all=True, append_images=[Image.fromarray(PIXELS)])
    pickglass.write_manifest(tmp_path / "scans", tmp_path / "lists/m.parquet")
    rows = list(open_manifest(tmp_path / "lists/m.parquet").rows())
    assert [(row.id, row.image_path, row.page) for row in rows] == [
        (f"a.tif#page={n}", "../scans/a.tif", n) for n in (1, 2)
    ]


@pytest.mark.parametrize("cell", ["1250.5", "1250,5", "1,250.5", "1.250,5", "1 250,5 mm"])
def test_millimetres_as_people_write_them(tmp_path, cell):
    (tmp_path / "m.csv").write_text(f"image_path;position_mm\na.png;{cell}\n")
    assert next(open_manifest(tmp_path / "m.csv").rows()).columns["position_mm"] == 1250.5


def positions(folder, *cells, delimiter=";"):
    lines = [f'{n}.png{delimiter}"{cell}"' for n, cell in enumerate(cells)]
    (folder / "m.csv").write_text("\n".join([f"image_path{delimiter}position_mm", *lines]))
    return [row.columns["position_mm"] for row in open_manifest(folder / "m.csv").rows()]


def test_a_file_has_one_decimal_mark(tmp_path):
    assert positions(tmp_path, "1.384", "1,5") == [1384, 1.5]
    assert positions(tmp_path, "1,384", "1.5", delimiter=",") == [1384, 1.5]
    assert positions(tmp_path, "1.384", delimiter=",") == [1.384]
    with pytest.raises(InputError, match=r"row 2: in `position_mm`.*'1.384' is ambiguous"):
        positions(tmp_path, "1.384", "12")
    with pytest.raises(InputError, match=r"'1.5' \(row 2\).*'2,5' \(row 3\)"):
        positions(tmp_path, "1.5", "2,5")


@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=5), st.booleans(), st.booleans())
def test_numbers_come_back_in_either_convention(tmp_path_factory, tenths, grouped, comma):
    cells = [format(each / 10, ",.1f" if grouped else ".1f") for each in tenths]
    cells = [each.translate(str.maketrans(".,", ",.")) if comma else each for each in cells]
    assert positions(tmp_path_factory.mktemp("m"), *cells) == [each / 10 for each in tenths]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("棉布", "gbk"),
        ("kumaş", "cp1254"),
        ("ткань", "cp1251"),
        ("布地", "cp932"),
        ("płótno", "cp1250"),
    ],
)
def test_another_code_page_is_refused_rather_than_garbled(tmp_path, name, encoding):
    (tmp_path / "m.csv").write_text(f"id,image_path\n{name}-1,a.png\n", encoding)
    with pytest.raises(InputError, match="save it as CSV UTF-8"):
        read(tmp_path / "m.csv")


def test_western_text_is_read(tmp_path):
    name = "Größe, AÇÃO, créée, Öl 5 µm 20°C m² Ñandú"
    (tmp_path / "m.csv").write_text(f'id,image_path\n"{name}",a.png\n', "cp1252")
    assert read(tmp_path / "m.csv")[0][0] == name


def test_limits_are_above_what_people_bring_and_are_named(tmp_path):
    boxes = json.dumps([{"x": n, "y": n, "width": 9, "height": 9} for n in range(5000)])
    write_csv(tmp_path / "m.csv", [{"image_path": "a.png", "boxes": boxes}])
    (tmp_path / "m.csv").write_text("t" * 200_000 + "\n" + (tmp_path / "m.csv").read_text())
    assert len(next(open_manifest(tmp_path / "m.csv").rows()).boxes) == 5000
    write_csv(tmp_path / "m.csv", [{"image_path": "a.png", "mm_per_pixel": "9e8"}])
    with pytest.raises(InputError, match="from 0 to 100"):
        read(tmp_path / "m.csv")
    (tmp_path / ("a/" * 102)).mkdir(parents=True)
    with pytest.raises(InputError, match="100 deep"):
        open_manifest(tmp_path)


def test_a_workbook_as_people_make_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    rows = [["Night"], [], ["ID", "Image Path", "label", "lot", "position_mm"]]
    for row in (
        *rows,
        [7, "sub\\é 1.png", False, "0042", 1.384],
        [],
        [8, "b.png", 1.0, "x", "1,5"],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "m.xlsx")
    assert read(tmp_path / "m.xlsx") == expected(tmp_path)
    found = open_manifest(tmp_path / "m.xlsx").rows()
    assert [(row.number, row.columns["position_mm"]) for row in found] == [(4, 1.384), (6, 1.5)]
    sheet["D4"], sheet["D4"].number_format = 7, '"R-"000'
    sheet.merge_cells("D4:D6")
    book.save(tmp_path / "m.xlsx")
    assert [row[3] for row in read(tmp_path / "m.xlsx")] == ["R-007"] * 2
    sheet["B6"] = '="b"&".png"'
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(InputError, match="formula in B6"):
        read(tmp_path / "m.xlsx")
    (tmp_path / "m.xlsx").write_bytes((tmp_path / "m.xlsx").read_bytes()[:999])
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read(tmp_path / "m.xlsx")


@pytest.mark.parametrize("ending", ["parquet", "csv", "xlsx"])
def test_a_written_manifest_says_what_its_folder_does(tmp_path, ending):
    def understood(source, **options):
        return [
            (row.id, row.url, row.model, row.label, row.mask_urls, row.boxes, row.columns)
            for row in open_manifest(source, **options).rows()
        ]

    for name in (
        "good/007_1.png",
        "defect/=1_2.png",
        "masks/=1_2_mask1.png",
        "masks/=1_2_mask2.png",
    ):
        save(tmp_path / name, PIXELS)
    (tmp_path / "defect/=1_2.txt").write_text("0 0.2 0.5 0.2 0.2")
    options = {"names": "{roll}_{frame}", "mm_per_pixel": 1.125}
    listing = understood(tmp_path, **options)
    pickglass.write_manifest(tmp_path, tmp_path / f"m.{ending}", **options)
    assert understood(tmp_path / f"m.{ending}") == listing
    assert [(len(row[4]), row[6]["roll"]) for row in listing] == [(2, "=1"), (0, "007")]


@given(
    st.text("ab,;\t\"'\n\r.019-=[]{}é\0", max_size=60),
    st.sampled_from(["label", "boxes", "position_mm", "page", "frame", "more_mask_paths"]),
)
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, text, column):
    (path := tmp_path_factory.mktemp("m") / "m.csv").write_text(
        f"image_path,{column}\na.png,{text}"
    )
    try:
        assert all(row[0] for row in read(path))
    except InputError as error:
        assert "m.csv" in str(error)  # noqa: PT017


def test_lengths_may_be_decimals_as_a_database_writes_them(tmp_path):
    row = {"image_path": "a.png", "roll": "1", "position_mm": Decimal("1.384")}
    (found,) = open_manifest(write_parquet(tmp_path / "m.parquet", [row])).rows()
    assert found.columns["position_mm"] == 1.384


def test_further_masks_count_without_a_first(tmp_path):
    row = {"image_path": "a.png", "more_mask_paths": ["m.png", "n.png"]}
    (found,) = open_manifest(write_parquet(tmp_path / "m.parquet", [row])).rows()
    assert list(found.mask_urls) == [str(tmp_path / name) for name in ("m.png", "n.png")]
