"""`pickglass review`, as a process, in two browsers."""

import contextlib
import http.client
import io
import json
import re
import shutil
import threading
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import pickglass
from pickglass.pipelines.finish import rewrite
from pickglass.server.app import create_app
from pickglass.server.layers import Layers
from pickglass.server.review import Review
from pickglass.simulate.fabric import simulate_fabric
from pickglass.storage.decisions import DecisionLog
from pickglass.storage.locks import exclusive
from tests.helpers import held, save, shown, start, wait_for, write_parquet


def spotted(number):
    pixels = simulate_fabric(number).pixels
    pixels[50:60, 200:210] = 5 + 8 * number
    return pixels


@pytest.fixture(scope="module")
def audited(tmp_path_factory, fabric_model):
    """Four spotted frames, and then a clean one."""
    folder = tmp_path_factory.mktemp("review")
    scans = {f"<f{n}>": spotted(n) for n in range(4)} | {"clean": simulate_fabric(4).pixels}
    rows = [
        {"id": name, "image_path": str(save(folder / f"{n}.png", pixels))}
        | {"roll": "007", "frame": n, "mm_per_pixel": 1.0}
        for n, (name, pixels) in enumerate(scans.items())
    ]
    pickglass.audit(write_parquet(folder / "m.parquet", rows), fabric_model, folder / "run")
    return folder


@pytest.fixture
def run(audited, tmp_path):
    return pickglass.Run.open(shutil.copytree(audited / "run", tmp_path / "run"))


@contextlib.contextmanager
def process(run, port=0):
    """Gives the address, and ends with a kill."""
    with start("review", run.url, "--port", port) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        finally:
            server.kill()


@contextlib.contextmanager
def served(run):
    said, stop = [], threading.Event()
    settings = {"port": 0, "say": said.append, "stop": stop}
    (thread := threading.Thread(target=pickglass.review, args=[run.url], kwargs=settings)).start()
    try:
        yield wait_for(lambda: said)[0].split()[-1]
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def reviewer(browser):
    """Opens a page in a browser of its own. Any script error or blocked load fails the test."""
    problems, contexts = [], []

    def open_page(url, name, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "console", lambda line: "Security Policy" in line.text and problems.append(line.text)
        )
        page.goto(url)
        page.fill("#reviewer", name)
        page.keyboard.press("Enter")
        return page

    expect.set_options(timeout=30_000)
    yield open_page
    for context in contexts:
        context.close()
    assert not problems


def press(page, number, name):
    page.locator("#entries .entry").nth(number).get_by_role("button", name=name).click()


def status(page, number):
    return page.locator("#entries .status").nth(number)


@pytest.mark.long
def test_two_people_work_one_queue_through_a_crash(run, reviewer):
    with process(run) as url:
        desk = reviewer(url, "desk")
        tablet = reviewer(url, "tablet", has_touch=True, viewport={"width": 768, "height": 1024})
        order = shown(desk)
        press(desk, 0, "Dismiss")
        tablet.locator(".entry .confirmed").nth(1).tap()
        expect(status(tablet, 0)).to_contain_text("dismissed by desk")
        expect(status(desk, 1)).to_contain_text("confirmed by tablet")
        expect(desk.locator("#count-held strong")).to_have_text("3")
        assert set(held(run)) == set(order[1:])
    press(desk, 2, "Dismiss")
    expect(desk.locator("#saving")).to_contain_text("1 not saved")
    expect(status(desk, 2)).to_contain_text("not saved yet")
    desk.goto("about:blank")
    with process(run, urlsplit(url).port):
        desk.goto(url)
        expect(status(tablet, 2)).to_contain_text("dismissed by desk")
        expect(desk.locator("#saving")).to_have_text("All saved")
    assert [(each.id, each.by) for each in DecisionLog(run).since(0)] == list(
        zip(order, ["desk", "tablet", "desk"], strict=False)
    )


def test_nobody_overrules_a_decision_that_they_have_not_seen(run, reviewer):
    with served(run) as url:
        first, second = reviewer(url, "first"), reviewer(url, "second")
        second.context.set_offline(True)
        press(first, 0, "Confirm")
        expect(status(first, 0)).to_contain_text("confirmed by first")
        press(second, 0, "Dismiss")
        second.context.set_offline(False)
        expect(second.locator("#alerts")).to_contain_text("first has meanwhile left it confirmed")
        expect(status(second, 0)).to_contain_text("confirmed by first")
        assert len(held(run)) == 4
        press(second, 0, "Dismiss")
        expect(status(first, 0)).to_contain_text("dismissed by second")
    assert len(held(run)) == 3


@pytest.mark.long
def test_a_note_is_saved_unasked_and_no_key_or_note_takes_anothers_decision(run, reviewer):
    with served(run) as url:
        first, second = reviewer(url, "first"), reviewer(url, "second")
        press(first, 0, "Confirm")
        expect(status(second, 0)).to_contain_text("confirmed by first")
        second.locator(".entry h3").first.click()
        second.keyboard.press("u")
        second.get_by_label("Note").first.fill("oil?")
        expect(first.get_by_label("Note").first).to_have_value("oil? (second)")
    assert {(each.decision, each.by) for each in DecisionLog(run).since(0)} == {
        ("confirmed", "first")
    }


def test_a_missed_defect_is_drawn_named_and_reaches_the_buyers_sheet(run, reviewer):
    with served(run) as url:
        page = reviewer(url, "desk")
        page.fill("#search", "clean")
        press(page, 0, "Open scan")
        for layer in ("heat", "expected"):
            page.check(f"#show-{layer}")
            expect(page.locator(f"#layer-{layer}")).to_have_attribute("href", re.compile("blob:"))
        page.click("#draw")
        for place, action in (((20, 100), page.mouse.down), ((120, 110), page.mouse.up)):
            on_screen = (
                "(svg, at) => new DOMPoint(...at).matrixTransform(svg.getScreenCTM()).toJSON()"
            )
            point = page.locator("#scan").evaluate(on_screen, list(place))
            page.mouse.move(point["x"], point["y"])
            action()
        for field, text in (("Kind", "oil"), ("Note", "by the selvedge")):
            page.locator("#viewer").get_by_label(field).fill(text)
            page.keyboard.press("Enter")
        expect(page.locator("#saving")).to_have_text("All saved")
        page.goto(f"{url}roll.html?roll=007")
        expect(page.locator("#defect-5")).to_contain_text("oil")
        assert page.locator(".defects img").count() == 5
        assert page.pdf().startswith(b"%PDF")
    last = DecisionLog(run).since(0)[-1]
    assert (last.note, *vars(last.boxes[0]).values()) == (
        "by the selvedge",
        20,
        100,
        100,
        10,
        "oil",
    )
    assert held(run)["clean"]["reason"] == "oil"


def ask(url, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    if body is not None:
        headers.setdefault("Content-Type", "application/json")
        body = body if isinstance(body, bytes) else json.dumps(body)
    with contextlib.closing(connection):
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()


def dismissal(run, key="k"):
    basis = held(run)["<f0>"]["review_basis"]
    return {"id": "<f0>", "basis": basis, "decision": "dismissed", "key": key}


def test_bad_requests_are_refused_with_a_reason_and_change_nothing(run, audited):
    good, outside = dismissal(run), {"x": 250, "y": 0, "width": 9, "height": 9}
    (link := audited / "link.jpg").symlink_to(audited / "m.parquet")
    shutil.move(link, f"{run}/evidence/{'a' * 20}.jpg")
    with served(run) as url:
        for expected, *request, headers in [
            (403, "/", {"Host": "example.test"}),
            (403, "/", {"Host": "localhost.example.test"}),
            (403, "/decisions", [good], {"Origin": "http://localhost:1"}),
            (403, "/decisions", [good], {"Origin": "null"}),
            (403, "/hold.csv", {"Sec-Fetch-Site": "cross-site"}),
            (415, "/decisions", [good], {"Content-Type": "text/plain"}),
            (400, "/decisions", b"{", {}),
            (400, "/decisions", [good | {"id": 7}], {}),
            (400, "/decisions", [good | {"boxes": [{"x": "1"}]}], {}),
            (422, "/decisions", [good | {"decision": "maybe"}], {}),
            (422, "/decisions", [good | {"id": "never"}], {}),
            (422, "/decisions", [good | {"decision": "confirmed", "boxes": [outside]}], {}),
            (409, "/decisions", [good | {"basis": "old"}], {}),
            (421, "/decisions?run=another", [good], {}),
            (404, "/pickglass.json", {}),
            (404, "/evidence/../pickglass.json", {}),
            (404, "/evidence/..%2Fpickglass.json", {}),
            (404, f"/evidence/{'a' * 20}.jpg", {}),
            (404, f"/layer?id={audited}/0.png", {}),
            (400, "/layer?id=clean&x=-1", {}),
            (422, "/roll.html?roll=none", {}),
        ]:
            code, text = ask(url, *request, **headers)
            assert (code, b"Traceback" in text, bool(text)) == (expected, False, True), request
        assert not len(DecisionLog(run))
        assert [ask(url, "/decisions", [good])[0] for _ in range(2)] == [200, 200]
    assert len(DecisionLog(run)) == 1


def test_a_secret_is_needed_once_where_there_is_one(run):
    app = create_app(Review(run, lambda: rewrite(run)), Layers(run, None), "sesame", "")
    client, where = app.test_client(), {"base_url": "http://mill.test"}
    paths = ["/", "/hold.csv?secret=wrong", "/?secret=sesame", "/hold.csv"]
    assert [client.get(path, **where).status_code for path in paths] == [403, 403, 200, 200]


def test_decisions_are_saved_while_an_audit_has_the_run(run):
    with served(run) as url:
        with exclusive(run.url):
            assert ask(url, "/decisions", [dismissal(run)])[0] == 200
            assert b"<f0>" not in ask(url, "/hold.csv")[1]
            assert "<f0>" in held(run)
        wait_for(lambda: "<f0>" not in held(run))


@pytest.mark.parametrize("embedded", [False, True])
@pytest.mark.long
def test_the_viewer_shows_the_very_pixels_or_says_why_not(tmp_path, fabric_model, embedded):
    def store(number):
        path = save(tmp_path / "scan.png", spotted(number))
        scan = {"image_bytes": path.read_bytes()} if embedded else {"image_path": str(path)}
        return write_parquet(tmp_path / "m.parquet", [{"id": "a"} | scan])

    run = pickglass.audit(store(0), fabric_model, tmp_path / "run", workers=1)
    path = "/layer?" + urlencode({"id": "a", "x": 190, "y": 40, "width": 30, "height": 20})
    with served(run) as url:
        picture = Image.open(io.BytesIO(ask(url, path)[1]))
    np.testing.assert_array_equal(picture, spotted(0)[40:60, 190:220])
    store(1)
    with served(run) as url:
        assert ask(url, path) == (422, b"the scan's file has changed since it was inspected\n")


def test_a_port_in_use_is_a_clear_error(run):
    with served(run) as url, pytest.raises(pickglass.InputError, match="cannot listen"):
        pickglass.review(run.url, port=urlsplit(url).port)
