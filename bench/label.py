"""The labelling page: how many actions it takes, and how long a labeller waits."""

import math
import resource
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from bench.browser import chromium, drag, served
from bench.running import Run, apart, peak_gb
from bench.trained import images, offer, trained, unseen

# From the last input to the frame after the one in which an element has changed.
_STOPWATCH = """selector => {
  window.timed = new Promise((resolve) => {
    let started;
    for (const type of ["keydown", "pointerup"]) addEventListener(type, (event) => (started = event.timeStamp), true);
    const before = document.querySelector(selector).innerHTML;
    new MutationObserver((_, observer) => {
      if (!started || document.querySelector(selector).innerHTML === before) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - started)));
    }).observe(document.querySelector(selector), { childList: true, subtree: true });
    setTimeout(() => resolve(null), 5000);
  });
}"""
_FRAMES = """async () => {
  const [canvas, marks] = [document.querySelector("#stage canvas"), []];
  for (let frame = 0; frame < 240; frame++) {
    const deltaY = frame % 120 < 60 ? -20 : 20;
    canvas.dispatchEvent(new WheelEvent("wheel", { deltaY, clientX: 400 + frame, clientY: 400, cancelable: true }));
    marks.push(await new Promise(requestAnimationFrame));
  }
  return marks.slice(1).map((mark, at) => mark - marks[at]);
}"""
_GLANCE = 1500  # ms that a quick labeller looks at an image before acting


def actions(run: Run, name: str, most: int) -> dict[str, Any]:
    project, scores = trained(run, name)
    return {"scores": scores, **apart(counted, project, "test", most // (24 if run.quick else 1))}


def counted(folder: Path, split: str, most: int) -> dict[str, Any]:
    """Each image gets what the page would show for it in the pool."""
    from bench.labeller import Labeller, vertices
    from fieldpick import Progress
    from fieldpick.desk.assistant import Assistant
    from fieldpick.desk.clicking import clicked
    from fieldpick.desk.coaching import coach
    from fieldpick.desk.jobs import FAINTEST
    from fieldpick.desk.sheets import confident
    from fieldpick.labels import ImageLabels
    from fieldpick.labels.editing import Editor
    from fieldpick.workflows.guessing import predictions
    from fieldpick.workflows.opening import open_model
    from fieldpick.workflows.workspace import Workspace

    space = Workspace(folder, Progress())
    (entries, truth), assistant, first = space.store.labelled(split), Assistant(space), space.store.labels.classes()[0]
    entries, counts = entries[:: math.ceil(len(entries) / most)], []
    coach(space)
    plain = SimpleNamespace(sam=assistant.sam, look=assistant.look, outliner=lambda: None)
    ours = Labeller("box")
    others = {
        "without_pre_labels": (Labeller("box"), assistant),
        "by_sam_boxes_alone": (Labeller("box"), plain),
        "by_sam_points_alone": (Labeller("point"), plain),
    }
    guesses = predictions(space, open_model(space).model, [one.image for one in entries], FAINTEST, polygons=True)
    for entry, guess in zip(entries, guesses, strict=True):
        image, blank = entry.image, ImageLabels(guess.width, guess.height)
        counts += (own := [vertices(one, image.width, image.height) for one in truth[entry.id].targets])
        for labeller, helper, sent in ((ours, assistant, guess), *((*other, blank) for other in others.values())):
            likeliest = max(sent.objects, key=lambda one: one.score, default=None)
            labeller.label = likeliest.label if likeliest else labeller.label or first

            def click(objects: Any, prompt: Any, image: Any = image, sent: Any = sent, helper: Any = helper) -> Any:
                editor = Editor(ImageLabels(image.width, image.height, objects), "instance")
                return clicked(helper, image, editor, sent.objects, prompt)

            labeller.correct(confident(sent), truth[entry.id], own, click)
    assistant.close()
    total = ours.actions.total()
    return {
        "images": len(entries),
        "objects": len(counts),
        "vertices": sum(counts),
        "actions": dict(+ours.actions),
        "fewer": round(sum(counts) / total, 2),
        "fewer_with_a_drag_as_two": round(sum(counts) / (total + ours.actions["drag"]), 2),
        **{f"fewer_{way}": round(sum(counts) / one.actions.total(), 2) for way, (one, _) in others.items()},
        "outliner_share": round(assistant.outliner().share, 2),
    }


def strawberry(run: Run) -> dict[str, Any]:
    result = actions(run, "strawberry", 120)
    return {**result, "ratio": result["fewer"]}


def waits(run: Run) -> dict[str, Any]:
    """All of it while the model trains."""
    project, _ = trained(run, "strawberry")
    offer(run, project, *unseen(run, "strawberry")[:: 4 if run.quick else 6])
    apart(_coach, project)
    with served("-C", project, "label", "--minutes", 5) as (url, _), chromium() as browser:
        page, nexts, clicks, training = _opened(browser, url), [], [], []

        def trains() -> bool:
            return page.request.get(f"{url}api/activity").json()["doing"] == "Training"

        page.request.post(f"{url}api/train")
        while not trains():
            page.wait_for_timeout(200)
        page.wait_for_timeout(8000)
        for _ in range(3 if run.quick else 11):
            page.wait_for_timeout(_GLANCE)
            for corner in (20, 100, 180):
                page.keyboard.press("Escape")
                clicks.append(
                    _timed(page, "#list", partial(drag, page, (corner, corner), (corner + 150, corner + 170)))
                )
                page.wait_for_timeout(400)
            nexts.append(_timed(page, "#name", partial(page.keyboard.press, "Enter")))
            training.append(trains())
    run.peak_gb = peak_gb(resource.getrusage(resource.RUSAGE_CHILDREN))
    return {"next_ms": _spread(nexts), "click_ms": _spread(clicks), "while_training": all(training)}


def _coach(folder: Path) -> None:
    """A click then goes through both SAM and the outliner, which is the slower way."""
    from fieldpick import Progress
    from fieldpick.desk.assistant import outliner_file
    from fieldpick.desk.coaching import coach
    from fieldpick.hardware import choose_hardware
    from fieldpick.models.outliner import Outliner
    from fieldpick.workflows.workspace import Workspace

    coach(space := Workspace(folder, Progress()))
    outliner = Outliner.load(outliner_file(space), choose_hardware())
    outliner.share = outliner.share or 0.3
    outliner.save(outliner_file(space))


def large(run: Run) -> dict[str, Any]:
    """Photos of 24 megapixels with 300 objects each, with no model."""
    from fieldpick import Project
    from fieldpick.desk import Desk
    from fieldpick.labels import Annotation, Polygon

    sources, turns, rng = images(run, "soy"), np.linspace(0, 2 * np.pi, 40, endpoint=False), np.random.default_rng(0)
    (run.folder / "photos").mkdir()
    for number in range(3 if run.quick else 8):
        parts = [cv2.resize(cv2.imread(str(one)), (500, 500)) for one in sources[96 * number :][:96]]
        cv2.imwrite(str(run.folder / f"photos/{number}.jpg"), np.vstack([np.hstack(parts[at::8]) for at in range(8)]))
    with Project.init(run.folder / "project", classes=["soy"]) as project, Desk(project) as desk:
        for id in range(1, project.add(run.folder / "photos").added + 1):
            spokes = np.column_stack([np.cos(turns), np.sin(turns)]) * rng.uniform(70, 120, (300, 40, 1))
            rings = (spokes + rng.uniform(120, (5880, 3880), (300, 1, 2))).round(1).reshape(300, -1).tolist()
            desk.save(id, desk.open(id).revision, [Annotation("soy", (Polygon(tuple(ring)),)) for ring in rings])
    with served("-C", project.path, "label") as (url, _), chromium() as browser:
        page, nexts, clicks = _opened(browser, url), [], []
        page.wait_for_timeout(10_000)
        frames = page.evaluate(_FRAMES)
        page.keyboard.press("f")
        for _ in range(id - 1):
            page.wait_for_timeout(2 * _GLANCE)
            clicks.append(_timed(page, "#list", partial(drag, page, (900, 900), (1500, 1500))))
            page.wait_for_timeout(400)
            nexts.append(_timed(page, "#name", partial(page.keyboard.press, "Enter")))
    run.peak_gb = peak_gb(resource.getrusage(resource.RUSAGE_CHILDREN))
    return {"frame_ms": _spread(frames), "next_ms": _spread(nexts), "click_ms": _spread(clicks)}


def _opened(browser: Any, url: str) -> Any:
    page = browser.new_page(viewport={"width": 1440, "height": 900}, bypass_csp=True)
    page.goto(url)
    page.wait_for_selector("#picture img", timeout=300_000)
    while page.request.get(f"{url}api/activity").json()["sam"] == "loading":
        page.wait_for_timeout(200)
    return page


def _timed(page: Any, selector: str, act: Any) -> float | None:
    page.evaluate(_STOPWATCH, selector)
    act()
    return page.evaluate("timed")


def _spread(times: list[float | None]) -> dict[str, int]:
    """One that did not end within five seconds counts as that."""
    median, high = np.percentile([5000 if one is None else one for one in times], (50, 90)).round().tolist()
    return {"median": int(median), "90%": int(high)}


PARTS = {"waits": waits, "large": large, "soy": partial(actions, name="soy", most=40), "strawberry": strawberry}
