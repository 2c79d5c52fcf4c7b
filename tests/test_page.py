"""The labelling page in a real Chromium. With FIELDPICK_SCREENSHOTS set to a folder, it keeps pictures there."""

import csv
import os
import shutil
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from helpers import editing, photos
from playwright.sync_api import expect

from bench.browser import CHROMIUM, chromium, drag, on_screen, served
from bench.running import configure
from fieldpick import Project
from fieldpick.labels import Box, Polygon, bounds
from fieldpick.labels.classmap import class_map
from fieldpick.labels.raster import rasterise

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium; install it, or set FIELDPICK_CHROMIUM")
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def visit(browser):
    """Opens the page as a new person. No script may fail, and nothing may be fetched from elsewhere."""
    faults, contexts = [], []

    def opened(url, context=None, **options):
        contexts.append(context or browser.new_context(**{"viewport": {"width": 1280, "height": 800}, **options}))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: "does not answer" in error.message or faults.append(error))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults


def bare(folder, task="instance", count=6):
    """A project with neither SAM nor an encoder: the page has to work without them."""
    with Project.init(folder / "farm", task, ["crop", MARKUP], encoder=folder) as project:
        files = photos(folder / "photos", count)
        project.add([file.rename(file.with_stem(f"<b>{file.stem}")) for file in files])
    configure(project.path, sam=str(folder))
    return project.path


def started(page):
    expect(page.locator("#random:visible, #picture img")).to_be_visible()
    if page.is_visible("#random"):
        page.click("#random")
    expect(page.locator("#problem")).to_contain_text("Click to mask is off")
    expect(page.locator("#name")).to_contain_text("<b>p")
    return page


def click(page, x, y, **options):
    page.mouse.click(*on_screen(page, x, y), **options)


def polygon(page, *corners):
    for corner in corners:
        click(page, *corner)
    page.keyboard.press("Enter")


def holds(page, count):
    expect(page.locator("#list button")).to_have_count(count)


def answered(page, key="Enter"):
    name = page.inner_text("#name")
    page.keyboard.press(key)
    expect(page.locator("#name")).not_to_have_text(name)


def only_labels(root):
    with Project(root) as project:
        (labels,) = project.labels().values()
    return labels


def shot(page, name):
    if folder := os.environ.get("FIELDPICK_SCREENSHOTS"):
        page.wait_for_timeout(500)
        page.screenshot(path=Path(folder, f"{name}.png"))


@pytest.fixture
def quick_sam(sam, tmp_path, monkeypatch):
    """The real weights at half their side, which is enough for the drawn field and several times as fast."""
    repository = tmp_path / "hub" / sam.parents[1].name
    shutil.copytree(sam.parents[1] / "refs", repository / "refs")
    (folder := repository / "snapshots" / sam.name).mkdir(parents=True)
    (folder / "model.safetensors").symlink_to(sam / "model.safetensors")
    with editing(shutil.copyfile(sam / "config.json", folder / "config.json")) as config:
        config["prompt_encoder_config"]["image_size"] = 512
        config["vision_config"]["backbone_feature_sizes"] = [[side] * 2 for side in (128, 64, 32)]
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


def test_from_a_bare_folder_to_a_second_round(tmp_path, field, tiny_encoder, visit, quick_sam):
    shutil.copytree(field, tmp_path / "photos", ignore=shutil.ignore_patterns("*.json"))
    with Project.init(tmp_path / "truth") as truth:
        truth.add(field)
        known, classes = {path.name: labels for path, labels in truth.labels().items()}, truth.classes
    with served("label", "photos", "--encoder", tiny_encoder, "--minutes", 0.1, cwd=tmp_path) as (url, _):
        page = visit(url)
        page.fill("#names", ", ".join(classes))
        shot(page, "setup")
        page.keyboard.press("Enter")
        for rounds in (1, 2):
            for _ in range(9):
                expect(page.locator("#reason")).to_contain_text("Picked", timeout=300_000)
                while page.locator("#list button").count():
                    count = page.locator("#list button").count()
                    page.keyboard.press("j")
                    page.keyboard.press("Delete")
                    holds(page, count - 1)
                for count, one in enumerate(known[page.inner_text("#name")].objects[:2], 1):
                    page.keyboard.press("Escape")
                    page.keyboard.press(str(classes.index(one.label) + 1))
                    drag(page, *np.reshape(bounds(*one.parts).edges, (2, 2)).tolist())
                    holds(page, count)
                answered(page)
            page.click("text=Progress")
            expect(page.locator("#curve circle").nth(rounds - 1)).to_be_visible(timeout=300_000)
            page.click("nav >> text=Label")
        page.click("text=Progress")
        shot(page, "progress")
        for kind, name in (("predictions", "predictions.zip"), ("report", "report.html")):
            with page.expect_download(timeout=300_000) as download:
                page.click(f"[data-kind={kind}]")
            download.value.save_as(tmp_path / name)
        assert zipfile.ZipFile(tmp_path / "predictions.zip").testzip() is None
        assert classes[0] in (tmp_path / "report.html").read_text()

        page.click("nav >> text=Objects")
        page.click(".tile >> nth=0")
        page.click("#alike")
        expect(page.locator("#filters")).to_contain_text("Most alike")
        expect(page.locator("#tiles > p")).to_have_count(0)
    with Project(tmp_path / "photos-fieldpick") as project:
        labels = project.labels()
    fits = [
        rasterise(ours.parts, own.width, own.height).iou(rasterise(true.parts, own.width, own.height))
        for path, own in labels.items()
        for ours, true in zip(own.objects, known[path.name].objects, strict=False)
        if ours.label == true.label
    ]
    assert len(labels) == 18 and len(fits) == sum(len(own.objects) for own in labels.values()) and np.median(fits) > 0.6


def test_the_tools_for_outlines(tmp_path, visit):
    with served("-C", root := bare(tmp_path), "label") as (url, _):
        page = started(visit(url))
        page.keyboard.press("p")
        polygon(page, (4, 4), (30, 4), (30, 30), (4, 30))
        holds(page, 1)
        page.keyboard.press("a")
        drag(page, (30, 30), (34, 36))
        page.keyboard.press("x")
        drag(page, (15, 1), (15, 45))
        holds(page, 2)
        page.keyboard.press("m")
        click(page, 8, 15)
        click(page, 25, 15)
        holds(page, 1)
        page.keyboard.press("Control+z")
        holds(page, 2)
        page.keyboard.press("Control+y")
        holds(page, 1)
        page.keyboard.press("]")
        page.keyboard.press("]")
        page.keyboard.press("e")
        click(page, 22, 18)
        page.keyboard.press("b")
        drag(page, (10, 28), (10, 44))
        page.keyboard.press("r")
        drag(page, (25, 2), (60, 12))
        holds(page, 2)
        page.keyboard.press("2")
        expect(page.locator("#list")).to_contain_text(MARKUP)
        answered(page)
        first, second = (labels := only_labels(root)).objects
        pixels = rasterise(first.parts, 64, 48).within(0, 0, 64, 48)
        assert pixels[33, 32] and pixels[42, 10] and pixels[6, 28] and not pixels[18, 22] and not pixels[42, 30]
        assert second.label == MARKUP and second.parts[0].edges == pytest.approx((25, 2, 60, 12), abs=0.2)

        page.keyboard.press("Enter")
        expect(page.locator("#toast")).to_contain_text("Nothing is marked")
        answered(page, "s")
        answered(page, "PageUp")
        answered(page, "PageUp")
        holds(page, 2)
        page.click("nav >> text=Objects")
        page.click("#all")
        page.keyboard.press("1")
        expect(page.locator(".tile", has_text="crop")).to_have_count(2)
        assert [one.parts for one in only_labels(root).objects] == [one.parts for one in labels.objects]
        assert {one.label for one in only_labels(root).objects} == {"crop"}
        page.click("text=Progress")
        expect(page.locator("#counts")).to_contain_text(MARKUP)
        page.fill("[name=scale]", "2 mm")
        page.select_option("[name=part]", MARKUP)
        with page.expect_download(timeout=300_000) as download:
            page.click("[data-kind=traits]")
        shot(page, "measure")
        (row,) = csv.DictReader(zipfile.ZipFile(download.value.path()).read("images.csv").decode().splitlines())
        assert (row["ratio"], row["wholes"], row["unit"]) == ("0", "2", "mm")


def test_a_later_stroke_wins_in_a_semantic_project(tmp_path, visit):
    with served("-C", root := bare(tmp_path, "semantic"), "label") as (url, _):
        page = started(visit(url))
        page.keyboard.press("r")
        drag(page, (10, 10), (20, 20))
        page.keyboard.press("Escape")
        holds(page, 1)
        page.keyboard.press("Escape")
        page.keyboard.press("2")
        drag(page, (15, 5), (60, 40))
        holds(page, 2)
        answered(page)
    assert class_map(only_labels(root), ["crop", MARKUP])[15, [5, 12, 17, 40]].tolist() == [0, 1, 2, 2]


def test_boxes_by_touch_on_a_tablet(tmp_path, visit):
    with served("-C", root := bare(tmp_path, "boxes"), "label") as (url, _):
        page = started(visit(url, viewport={"width": 820, "height": 1180}, has_touch=True, is_mobile=True))
        screen = page.context.new_cdp_session(page)

        def touch(*fingers):
            """Each finger goes from one pixel of the image to another."""
            starts, ends = ([on_screen(page, *finger[end]) for finger in fingers] for end in (0, 1))
            for kind, places in (("touchStart", starts), ("touchMove", ends), ("touchEnd", [])):
                points = [{"x": x, "y": y, "id": id} for id, (x, y) in enumerate(places)]
                screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

        width = page.locator("#picture img").bounding_box()["width"]
        touch([(28, 24), (24, 24)], [(36, 24), (40, 24)])
        on_screen(page, 0, 0)
        assert page.locator("#picture img").bounding_box()["width"] == pytest.approx(2 * width, rel=0.02)
        holds(page, 0)
        touch([(20, 15), (40, 30)])
        holds(page, 1)
        touch([(40, 30), (44, 33)])
        expect(page.locator("#saved")).to_have_text("Draft saved")
        assert page.evaluate("document.documentElement.scrollWidth") == 820
        page.tap("#accept")
        expect(page.locator("#tally")).to_have_text("1 image labelled")
    (box,) = only_labels(root).objects[0].parts
    assert isinstance(box, Box) and box.edges == pytest.approx((20, 15, 44, 33), abs=0.3)


def test_a_killed_server_and_a_closed_tab_lose_nothing(tmp_path, visit):
    with served("-C", root := bare(tmp_path), "label") as (url, server):
        page = started(visit(url))
        page.keyboard.press("p")
        polygon(page, (4, 4), (30, 4), (30, 30))
        expect(page.locator("#saved")).to_have_text("Draft saved")
        name, children = page.inner_text("#name"), psutil.Process(server.pid).children()
        server.kill()
        assert (children and not psutil.wait_procs(children, 20, lambda child: None)[1]) or all(
            child.status() == psutil.STATUS_ZOMBIE for child in children if child.is_running()
        )
        polygon(page, (40, 4), (60, 4), (60, 30))
        expect(page.locator("#saved")).to_contain_text("Not saved yet")
        page.close()
    with served("-C", root, "label", port=urlsplit(url).port):
        other = visit(url)
        holds(other, 1)
        other.close()
        page = visit(url, page.context)
        holds(page, 2)
        assert page.inner_text("#name") == name
        answered(page)
    assert [type(one.parts[0]) for one in only_labels(root).objects] == [Polygon] * 2


def test_two_people_get_different_images_and_a_stale_tab_is_refused(tmp_path, visit):
    with served("-C", root := bare(tmp_path), "label") as (url, _):
        ann, bob = started(visit(url)), started(visit(url))
        assert ann.inner_text("#name") != bob.inner_text("#name")
        twin = visit(url, ann.context)
        expect(twin.locator("#name")).to_have_text(ann.inner_text("#name"))
        drag(ann, (4, 4), (20, 20))
        holds(ann, 1)
        answered(ann)
        drag(twin, (30, 4), (50, 20))
        expect(twin.locator("#toast")).to_contain_text("changed elsewhere")
    assert [round(one.parts[0].left) for one in only_labels(root).objects] == [4]
