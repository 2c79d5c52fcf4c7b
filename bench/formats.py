"""Reading 100,000 COCO and YOLO objects, against the faster of supervision and datumaro (see scripts/peers)."""

import io
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from bench import formats_readers
from bench.running import Run

_PEERS_PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fieldpick/peers/bin/python"
_CLASSES = ("maize", "soy", "thistle", "grass", "dock")
_WIDTH, _HEIGHT = 160, 120  # small images favour a peer that keeps a whole mask for each object
_PER_IMAGE = 20
# Every mode in which a peer gives each object's geometry. datumaro reads no YOLO polygons, and no RLE into tables.
_PEERS = {
    "coco-polygons": ("supervision", "supervision-pycocotools", "datumaro", "datumaro-stream", "datumaro-tables"),
    "coco-rle": ("supervision", "datumaro", "datumaro-stream"),
    "yolo-boxes": ("supervision", "datumaro", "datumaro-stream", "datumaro-tables"),
    "yolo-polygons": ("supervision", "supervision-compact"),
}


def against_peers(run: Run, kind: str) -> dict[str, Any]:
    """Every mode runs once; then ours and the fastest take two more turns each, and keep their best."""
    if not _PEERS_PYTHON.exists():
        sys.exit("The peers are not installed. Run scripts/peers.")
    with _Trial(run, kind, 1) as trial:
        results = {reader: trial.read(reader) for reader in ("ours", *_PEERS[kind])}
        peer = min(_PEERS[kind], key=lambda reader: results[reader]["seconds"])
        for reader in ("ours", peer) * 2:
            results[reader] = min(results[reader], trial.read(reader), key=lambda result: result["seconds"])
    ratio = results[peer]["seconds"] / results["ours"]["seconds"]
    return {**trial.size, **results, "fastest_peer": peer, "ratio": round(ratio, 2)}


def tenfold(run: Run) -> dict[str, Any]:
    """Ours alone, to show that time and memory follow the file's size."""
    with _Trial(run, "coco-polygons", 10) as trial:
        return {**trial.size, "ours": trial.read("ours")}


class _Trial:
    """A drawn set, which is removed afterwards."""

    def __init__(self, run: Run, kind: str, times: int) -> None:
        self._run, self._kind, self._folders = run, kind, (run.folder / "warm-up", run.folder / "set")
        _draw(self._folders[0], kind, 2 * _PER_IMAGE)
        self._counts = _draw(self._folders[1], kind, times * (10_000 if run.quick else 100_000))
        labels = (file for file in self._folders[1].rglob("*") if file.suffix in (".json", ".txt"))
        megabytes = sum(file.stat().st_size for file in labels) / 1e6
        self.size = {"objects": self._counts.total(), "labels_mb": round(megabytes, 1)}

    def read(self, reader: str) -> dict[str, Any]:
        python = sys.executable if reader == "ours" else _PEERS_PYTHON
        command = [python, "-P", formats_readers.__file__, reader, self._kind, *self._folders]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{reader} failed on {self._kind}:\n{done.stderr}")
        result = json.loads(done.stdout.splitlines()[-1])
        counts = Counter(result.pop("counts"))
        allowed = 0 if reader == "ours" else self._counts.total() // 1000  # datumaro's tables drop an odd object
        if (counts - self._counts) or (self._counts - counts).total() > allowed:
            sys.exit(f"{reader} found {counts} in {self._kind}, not {dict(self._counts)}.")
        if reader == "ours":
            self._run.peak_gb = max(self._run.peak_gb, result["peak_mb"] / 1000)
        return result

    def __enter__(self) -> _Trial:
        return self

    def __exit__(self, *_: object) -> None:
        for folder in self._folders:
            shutil.rmtree(folder)


def _draw(folder: Path, kind: str, count: int) -> Counter[str]:
    """Write `count` objects in the layout that all three libraries know. Returns how many each class has."""
    rng, coco = np.random.default_rng(0), kind.startswith("coco")
    ids = rng.integers(len(_CLASSES), size=(count // _PER_IMAGE, _PER_IMAGE))
    for name in ("images/train", "annotations") if coco else ("images/train", "labels/train"):
        (folder / name).mkdir(parents=True)
    images, annotations = [], list[str]()
    for number, classes in enumerate(ids.tolist(), 1):
        name, outlines = f"plot_{number:06}", [(id, _outline(rng)) for id in classes]
        (folder / f"images/train/{name}.jpg").write_bytes(_photo(rng))
        if coco:
            images.append({"id": number, "file_name": f"{name}.jpg", "width": _WIDTH, "height": _HEIGHT})
            for id, outline in outlines:
                place = {"id": len(annotations) + 1, "image_id": number, "category_id": id + 1}
                annotations.append(json.dumps(place | _coco_geometry(outline, kind == "coco-rle")))
        else:
            rows = (_yolo_row(id, outline, kind == "yolo-boxes") for id, outline in outlines)
            (folder / f"labels/train/{name}.txt").write_text("".join(rows))
    if coco:
        categories = [{"id": id, "name": name, "supercategory": ""} for id, name in enumerate(_CLASSES, 1)]
        head = json.dumps({"info": {}, "licenses": [], "categories": categories, "images": images})
        (folder / formats_readers.COCO_FILE).write_text(f'{head[:-1]}, "annotations": [{", ".join(annotations)}]}}')
    else:
        (folder / "data.yaml").write_text(f"train: images/train\nnames: [{', '.join(_CLASSES)}]\n")
    return Counter(_CLASSES[id] for id in ids.ravel())


def _photo(rng: np.random.Generator) -> bytes:
    content = io.BytesIO()
    Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8)).resize((_WIDTH, _HEIGHT)).save(content, "JPEG")
    return content.getvalue()


def _outline(rng: np.random.Generator) -> np.ndarray:
    """(N, 2) pixels: a rosette of 8 to 40 points, about as many as COCO's own outlines have."""
    corners, radius = rng.integers(8, 41), rng.uniform(6, 24)
    turns = np.arange(corners) * 2 * np.pi / corners
    spokes = radius * rng.uniform(0.6, 1, (corners, 1)) * np.stack([np.cos(turns), np.sin(turns)], 1)
    return (rng.uniform(radius, (_WIDTH - radius, _HEIGHT - radius)) + spokes).round(2)


def _coco_geometry(outline: np.ndarray, as_rle: bool) -> dict[str, Any]:
    rings = [outline.ravel().tolist()]
    (rle,) = coco_mask.frPyObjects(rings, _HEIGHT, _WIDTH)
    return {
        "segmentation": {"size": rle["size"], "counts": rle["counts"].decode()} if as_rle else rings,
        "bbox": coco_mask.toBbox(rle).tolist(),
        "area": int(coco_mask.area(rle)),
        "iscrowd": 0,
    }


def _yolo_row(id: int, outline: np.ndarray, as_box: bool) -> str:
    shares = outline / (_WIDTH, _HEIGHT)
    low, high = shares.min(0), shares.max(0)
    values = np.concatenate([(low + high) / 2, high - low]) if as_box else shares.ravel()
    return f"{id} {' '.join(f'{value:.6f}' for value in values.tolist())}\n"


PARTS = {**{kind: partial(against_peers, kind=kind) for kind in _PEERS}, "tenfold": tenfold}
