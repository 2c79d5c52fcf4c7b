"""One timed reading, in a process of its own: `python formats_readers.py READER KIND WARM_UP FOLDER`.

The peers' Python runs this too, so each library is imported only where it is used.
"""

import json
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

Objects = Iterator[tuple[str, Any]]  # each object's class, and its geometry as the library keeps it
COCO_FILE = "annotations/instances_train.json"


def ours(kind: str, folder: Path) -> Objects:
    from fieldpick.progress import SILENT
    from fieldpick.workflows.survey import Survey

    with tempfile.TemporaryDirectory() as scratch:
        finds = Survey([folder], Path(scratch), SILENT).labels()
    return ((one.label, one.parts) for find in finds if find.image for one in find.record.labels.objects)


def supervision(kind: str, folder: Path, **options: Any) -> Objects:
    from supervision import DetectionDataset

    images = str(folder / "images/train")
    if kind.startswith("coco"):
        found = DetectionDataset.from_coco(images, str(folder / COCO_FILE), use_iscrowd=False, **options)
    else:
        found = DetectionDataset.from_yolo(images, str(folder / "labels/train"), str(folder / "data.yaml"), **options)
    # Iterating the data set itself would decode every image.
    every = found.annotations.values()
    return ((found.classes[id], one.xyxy if "boxes" in kind else one.mask) for one in every for id in one.class_id)


def datumaro(kind: str, folder: Path, *, stream: bool = False) -> Objects:
    """Its masks stay run lengths, as ours do: it is not made to decode them."""
    from datumaro import AnnotationType, Dataset
    from datumaro.components.dataset import StreamDataset

    # Naming the file and the format spares it the search for them.
    source, format = (folder / COCO_FILE, "coco_instances") if kind.startswith("coco") else (folder, "yolo")
    found = (StreamDataset if stream else Dataset).import_from(str(source), format)
    every = [item.annotations for item in found]
    names = [one.name for one in found.categories()[AnnotationType.label]]
    wanted = AnnotationType[{"boxes": "bbox", "polygons": "polygon", "rle": "mask"}[kind.split("-")[1]]]
    return ((names[one.label], one) for annotations in every for one in annotations if one.type is wanted)


def datumaro_tables(kind: str, folder: Path) -> Objects:
    """Its experimental loaders, which fill a table. That holds every value, so it is not unpacked on the clock."""
    from datumaro.experimental.data_formats.coco.io import load_coco_dataset
    from datumaro.experimental.data_formats.yolo.io import load_yolo_dataset

    if kind.startswith("coco"):
        found, column = load_coco_dataset(str(folder / "images/train"), str(folder / COCO_FILE)), "polygons"
    else:
        found, column = load_yolo_dataset(str(folder), "ultralytics"), "bboxes"
    names, rows = found.schema.attributes["labels"].categories.labels, found.df.select("labels", column)
    return ((names[id], shape) for ids, shapes in rows.iter_rows() for id, shape in zip(ids, shapes, strict=True))


READERS = {
    "ours": ours,
    "supervision": supervision,
    "supervision-pycocotools": partial(supervision, mask_rasterizer="pycocotools"),
    "supervision-compact": partial(supervision, compact_masks=True),
    "datumaro": datumaro,
    "datumaro-stream": partial(datumaro, stream=True),
    "datumaro-tables": datumaro_tables,
}


def _peak_mb() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage starts from the peak of the parent process
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main(reader: str, kind: str, warm_up: str, folder: str) -> None:
    list(READERS[reader](kind, Path(warm_up)))  # so that late imports and plugins stay off the clock too
    before, started = _peak_mb(), time.perf_counter()
    objects = READERS[reader](kind, Path(folder))
    seconds, peak = time.perf_counter() - started, _peak_mb()
    counts = Counter(name for name, geometry in objects if geometry is not None)
    result = {"seconds": round(seconds, 3), "peak_mb": round(peak), "over_imports_mb": round(peak - before)}
    print(json.dumps({**result, "counts": counts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
