"""A COCO-trained detector of people, moved to road scenes and field pictures: the regimes of the domain-shift paper."""

import json
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from bench.running import Run, apart

DETECTOR = "facebook/detr-resnet-50"
_PEDESTRIAN, _BICYCLIST, _SHORTEST = 9, 10, 30
_UNSEEN = "Seq05VD"  # the one sequence that is in neither train nor val
_FEWEST_ALARMS = 50
_REGIMES = {"negatives": ["--negatives"], "positives": ["--positives"], "both": ["--negatives", "--positives"]}


def regimes(run: Run) -> dict[str, Any]:
    prepare(run)
    models = {"unadapted": None}
    for name, options in _REGIMES.items():
        for replay in ("--no-replay", "--replay") if name == "negatives" or not run.quick else ():
            project = shutil.copytree(run.folder / "project", run.folder / f"{name}{replay}", symlinks=True)
            paths = [word for option in options for word in (option, option.strip("-"))]
            result = run("-C", project, "adapt", *paths, replay, "--model", DETECTOR, "--force")
            models[project.name] = result["path"], "insisted" not in result["verdict"], run.seconds
    table = apart(scored, run.folder / "project", {name: one and one[0] for name, one in models.items()})
    for name, (_, taken, seconds) in ((name, one) for name, one in models.items() if one):
        table[name] |= {"taken_by_default": taken, "seconds": seconds}
    return {**table, "fewer": _fewer(table)}


def _fewer(table: dict[str, Any]) -> float | None:
    """None if the adapted model no longer reaches that recall."""
    before, after = (table[name]["false_alarms"].get(table["recall"]) for name in ("unadapted", "negatives--replay"))
    return None if after is None else round(before / max(after, 1), 2)


def prepare(run: Run) -> None:
    """The detector's answers are kept between runs."""
    data, thin = run.data, 12 if run.quick else 1
    frames = sorted((data / "camvid").rglob("*.jpg"))
    seen = [frame for frame in frames if "test" not in frame.parts[-3]]
    marks = {frame: _people(frame) for frame in frames}
    _write(run.folder / "negatives", [*(one for one in seen if not marks[one]), *_fields(data, False)][::thin], {})
    _write(
        run.folder / "positives", [one for one in seen if any(not crowd for _, crowd in marks[one])][:: 4 * thin], marks
    )
    _write(
        run.folder / "test",
        [*(one for one in frames if one.name.startswith(_UNSEEN)), *_fields(data, True)][::thin],
        marks,
    )
    run("init", "project", "--task", "boxes", "--classes", "person")
    (cache := run.folder.parents[1] / "trained/people-cache").mkdir(parents=True, exist_ok=True)
    (run.folder / "project/cache").symlink_to(cache)
    for split, name in (("pool", "train"), ("val", "val")):
        run(
            "-C",
            "project",
            "add",
            *sorted((data / "people/images" / name).iterdir())[:: thin // 2 or 1],
            "--split",
            split,
        )
    run("-C", "project", "add", "test", "--split", "test", "--empty", "labelled")


def scored(folder: Path, models: dict[str, str | None], split: str = "test") -> dict[str, Any]:
    """The recall is the lowest twentieth at which the unadapted detector has enough false alarms."""
    from fieldpick import Progress
    from fieldpick.labels import CONFIDENT
    from fieldpick.workflows.adapting.judging import Trial
    from fieldpick.workflows.adapting.rescoring import with_second_stage
    from fieldpick.workflows.opening import open_model
    from fieldpick.workflows.workspace import Workspace

    space, table = Workspace(folder, Progress()), dict[str, Any]()
    for name, file in models.items():
        model = with_second_stage(space, open_model(space, file or DETECTOR)).model
        new, old = (Trial.of(space, model, space.store.labelled(one)[0]) for one in (split, "val"))
        every, with_objects = new.figures(CONFIDENT), new.with_objects().figures(CONFIDENT)
        empty = Trial(space, [one for one in new.tallies if not one.outcome.truth.objects])
        needed = {percent: math.ceil(new.objects * percent / 100) for percent in range(50, 100, 5)}
        bars = {percent: new.threshold(count) for percent, count in needed.items() if count <= len(new.hits)}
        table[name] = {
            "with_objects": [with_objects.ap, with_objects.ap50, with_objects.precision],
            "all": [every.ap, every.ap50, every.precision],
            "recall": every.recall,
            "source_ap": old.figures(CONFIDENT).ap,
            "false_alarms": {percent: new.alarms(bar) for percent, bar in bars.items()},
            "on_empty_images": {percent: empty.alarms(bar) for percent, bar in bars.items()},
        }
    curve = table["unadapted"]["false_alarms"]
    recall = min(
        (percent for percent, count in curve.items() if count >= _FEWEST_ALARMS), default=max(curve, default=0)
    )
    return {"images": every.images, "people": every.objects, "recall": recall, **table}


def _fields(data: Path, unseen: bool) -> list[Path]:
    """Pictures with no people. Those that are `unseen` come from other videos and other photographs."""
    soy = sorted((data / "soy/pool").glob("2023*.jpg" if unseen else "2022*.jpg"))[::25]
    names = (
        ("pear/images/val", "cwfid/test", "coffee/test")
        if unseen
        else ("pear/images/train", "cwfid/train", "coffee/train")
    )
    others = [sorted((data / name).rglob("*.jpg")) for name in names]
    return [*soy, *(file for own in others for file in own[:: len(own) // 12][:12])]


def _people(frame: Path) -> list[tuple[list[int], bool]]:
    """Each connected region's box, and whether it is ignored."""
    from PIL import Image

    kinds, found = np.array(Image.open(next((frame.parents[1] / "masks").glob(f"{frame.stem}*.png")))), []
    for kind in (_PEDESTRIAN, _BICYCLIST):
        boxes = cv2.connectedComponentsWithStats((kinds == kind).astype(np.uint8))[2][1:, :4].tolist()
        found += [(box, kind == _BICYCLIST or box[3] < _SHORTEST) for box in boxes]
    return found


def _write(folder: Path, files: Sequence[Path], marks: dict[Path, list[tuple[list[int], bool]]]) -> None:
    """With COCO labels, if there are `marks`."""
    from PIL import Image

    folder.mkdir()
    images, objects = [], []
    for id, file in enumerate(files, 1):
        copy = shutil.copyfile(file, folder / file.name)
        width, height = Image.open(copy).size
        images.append({"id": id, "file_name": copy.name, "width": width, "height": height})
        objects += [
            {"image_id": id, "category_id": 1, "bbox": box, "iscrowd": int(crowd)} for box, crowd in marks.get(file, ())
        ]
    if marks:
        objects = [{"id": id, **one} for id, one in enumerate(objects, 1)]
        content = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "person"}]}
        (folder / "annotations.json").write_text(json.dumps(content))
