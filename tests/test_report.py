import csv

import numpy as np
import pytest

import pickglass
from pickglass.simulate.fabric import simulate_fabric
from tests.helpers import exported, held, save, shown, write_csv
from tests.records import frame, stored_run

IDS = [
    '</script><img src=x onerror="window.hacked=1">',
    "=cmd|'/c calc'!A1",
    "__proto__",
    "<!--<script>",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory, fabric_model):
    """A roll of 1 mm pixels.

    A line runs through the first three frames, and the last is missing.
    """
    folder = tmp_path_factory.mktemp("report")
    rows = []
    for number, name in enumerate([*IDS, "clean", "lost"]):
        pixels = simulate_fabric(number).pixels
        if number < 4:
            pixels[np.s_[:, 100:103] if number < 3 else np.s_[50:60, 200:210]] = 5 + 8 * number
        path = save(folder / f"{number}.png", pixels) if name != "lost" else "lost.png"
        rows.append(
            {
                "id": name,
                "image_path": path,
                "lot": f"<b>{number % 2}",
                "<i>": name,
                "roll": "<u>R1",
                "position_mm": 256 * number,
                "mm_per_pixel": "1,0",
            }
        )
    return pickglass.audit(write_csv(folder / "m.csv", rows), fabric_model, folder / "run")


@pytest.fixture
def page(browser):
    """Fails the test on any script error, or request for more than a file."""
    page, problems = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "data:", "blob:")) or problems.append(request.url)
        ),
    )
    yield page
    assert not problems


@pytest.mark.long
def test_the_first_screen_and_the_queue(page, run):
    page.goto(f"file://{run}/report.html")
    assert "some items were not inspected" in page.inner_text("#status")
    assert [page.inner_text(f"#count-{name} strong") for name in ("pass", "reject", "error")] == [
        "1",
        "4",
        "1",
    ]
    ranked = sorted(
        (row for row in run.items.to_pylist() if row["id"] in IDS), key=lambda row: -row["score"]
    )
    assert shown(page) == [*(row["id"] for row in ranked), "lost"]
    assert page.evaluate(
        "[window.hacked, document.querySelectorAll('b, u, img[src=x]').length]"
    ) == [None, 0]
    assert (
        page.locator("#entries img").evaluate_all("all => all.map(image => image.naturalWidth)")
        == [640] * 4
    )
    assert "as it should look" in page.inner_text("#entries")
    assert "× 256.0 mm" in page.inner_text("#entries")  # noqa: RUF001
    page.select_option("select[name=lot]", "<b>1")
    assert set(shown(page)) == {IDS[1], IDS[3], "lost"}
    page.select_option("select[name=verdict]", "error")
    assert shown(page) == ["lost"]


@pytest.mark.long
def test_decisions_survive_a_reload_and_feed_fit_and_evaluate(page, run, tmp_path, fabric_model):
    page.goto(f"file://{run}/report.html")
    order = shown(page)
    page.locator("#queue").evaluate("queue => queue.scrollIntoView()")
    # Confirm, dismiss, confirm and undo, then confirm with its only finding struck.
    for key in "cdcuj1c":
        page.keyboard.press(key)
    page.reload()
    rows = exported(page, "#export-labels", tmp_path / "decisions.csv")
    assert [(row["id"].removeprefix("'"), row["label"]) for row in rows] == [
        (order[0], "1"),
        (order[1], "0"),
        (order[3], "1"),
    ]
    assert len(exported(page, "#export-hold", tmp_path / "hold.csv")) == 4
    metrics = pickglass.evaluate(tmp_path / "decisions.csv", fabric_model, tmp_path / "run").metrics
    assert (metrics["image"]["tp"], metrics["image"]["fp"], metrics["object"]["recall"]) == (
        2,
        1,
        1,
    )
    (model,) = pickglass.fit_fabric(tmp_path / "decisions.csv", tmp_path / "model")
    assert len(model.fitted_on) == 3  # the confirmed defect too
    assert model.card["fit"]["learned"]["Check"].startswith("1 of 1 references pass.")


@pytest.fixture
def queue(tmp_path):
    """Sixty flagged frames, one that passed, and a test piece."""
    rows = [frame(n, "hole") for n in range(60)] + [frame(60, id="fine")]
    return stored_run(tmp_path / "run", [*rows, frame(61, "hole", control="defective")])


def decided(page, tmp_path):
    rows = exported(page, "#export-labels", tmp_path / "decisions.csv")
    return {row["id"]: row["decision"] for row in rows}


def test_a_key_acts_once_and_only_on_what_is_in_view(page, queue, tmp_path):
    page.goto(f"file://{queue}/report.html")
    page.locator(".entry").nth(20).evaluate("entry => entry.scrollIntoView()")
    page.keyboard.press("d")
    assert not page.locator("[data-decision=dismissed]").count()
    item = page.locator(".current h3").evaluate("h => h.childNodes[1].textContent")
    for _ in range(5):
        page.keyboard.down("d")  # held
    page.keyboard.up("d")
    assert int(item) >= 19
    assert decided(page, tmp_path) == {item: "dismissed"}


@pytest.mark.long
def test_exports_come_back_into_the_run_from_any_tab_or_path(page, queue, tmp_path):
    (tmp_path / "link").symlink_to(queue.url)
    other = page.context.new_page()
    page.goto(f"file://{queue}/report.html")
    other.goto(f"file://{tmp_path}/link/report.html")
    page.locator(".entry .dismissed").nth(0).click()
    page.locator(".entry .confirmed").nth(1).click()
    other.wait_for_selector("[data-decision=confirmed]")
    assert decided(other, tmp_path) == {"0": "dismissed", "1": "confirmed"}
    pickglass.write_report(queue.url, decisions=tmp_path / "decisions.csv")
    assert set(held(queue)) == set(map(str, range(1, 60)))
    page.reload()
    assert not page.locator(".unsaved").count()
    page.locator(".entry").nth(0).get_by_text("Undo").click()
    assert decided(page, tmp_path) == {"0": "undecided", "1": "confirmed"}
    pickglass.write_report(queue.url, decisions=tmp_path / "decisions.csv")
    assert "0" in held(queue)


def test_an_export_keeps_the_edits_of_an_undecided_item(page, queue, tmp_path):
    page.goto(f"file://{queue}/report.html")
    page.get_by_label("Kind").first.fill("slub")
    (row,) = exported(page, "#export-labels", tmp_path / "decisions.csv")
    assert (row["decision"], "slub" in row["boxes"]) == ("undecided", True)


def test_the_queue_works_with_storage_denied(page, queue, tmp_path):
    page.add_init_script(
        "Object.defineProperty(window, 'localStorage', {get() { throw new Error('denied') }})"
    )
    page.goto(f"file://{queue}/report.html")
    page.locator(".entry .dismissed").first.click()
    assert "Export before you close" in page.inner_text("#saving")
    assert decided(page, tmp_path) == {"0": "dismissed"}


def test_search_and_the_map_lead_to_any_item(page, queue):
    page.goto(f"file://{queue}/report.html")
    page.fill("#search", "FINE")
    assert page.locator("#entries .badge").all_text_contents() == ["pass"]
    page.fill("#search", "never")
    assert "No such id" in page.inner_text("#more")
    page.locator("#rolls .defect").nth(55).click()
    page.wait_for_selector(".current h3:has-text('55')")


def test_an_evaluation_shows_plots_slices_and_mistakes(page, mixed_run):
    page.goto(f"file://{mixed_run}/report.html")
    assert page.locator("#evaluation polyline").count() == 4
    assert all(
        text in page.inner_text("#evaluation")
        for text in ("By defect_type", "picked afterwards", "X-ray filter alone")
    )
    missed = page.locator("#misses img, #missed-objects img").count()
    assert bool(missed) == (mixed_run.metrics["object"]["fn"] > 0)
    assert page.pdf().startswith(b"%PDF")


def test_what_a_failed_control_holds_is_not_shown_as_passed(page, tmp_path):
    rows = [
        frame(0),
        frame(1, "hole", control="defective"),
        frame(2),
        frame(3, control="defective"),
    ]
    page.goto(f"file://{stored_run(tmp_path, [*rows, frame(9)])}/report.html")
    assert page.locator("#entries .badge").all_text_contents() == ["in doubt"] * 2
    assert not page.locator(".badge.pass").count()
    assert [page.inner_text(f"#count-{name} strong") for name in ("pass", "doubt")] == ["1", "2"]
    assert page.locator("#rolls .unseen title").all_text_contents() == [
        "0.50 to 0.75 m: in doubt",
        "1.00 to 2.25 m: not scanned",
        "2.25 to 2.50 m: in doubt",
    ]


def test_the_hold_list_is_safe_in_a_spreadsheet(run):
    with open(f"{run}/hold.csv", encoding="utf-8-sig") as file:
        rows = list(csv.reader(file))
    assert [row[0] for row in rows] == ["id", IDS[0], f"'{IDS[1]}", *IDS[2:], "lost"]
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)


def test_the_roll_is_graded(run):
    (roll,) = run.summary["rolls"]
    assert [round(defect["end"] - defect["start"], -1) for defect in roll["defects"]] == [770, 10]
    assert (roll["points"], roll["length_mm"], roll["width_mm"], roll["grade"]) == (
        4,
        1280,
        256,
        "reject",
    )
    assert (
        pickglass.write_report(run.url, grading=pickglass.Grading(limit=5000)).summary["rolls"][0][
            "grade"
        ]
        == "incomplete"
    )
