"""Other tools' readers and writers. The peers' own Python runs this file: `python peers.py JOBS RESULTS`.

A set is a dict from each image's stem to its objects; an object has a label, a box, and a mask or None.
Nothing here may import fieldpick.
"""

import json
import pickle
import shutil
import sys
import traceback
from collections import defaultdict
from pathlib import Path
from unittest.mock import MagicMock

import datumaro as dm
import numpy as np
import supervision as sv
from pycocotools import mask as coco_mask


def _object(label, box=None, mask=None, **others):
    """In plain lists, which any version of NumPy can take."""
    mask = None if mask is None else np.asarray(mask, bool)
    if box is None:
        rows, columns = np.nonzero(mask)
        box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    return {"label": label, "box": list(map(float, box)), "mask": None if mask is None else mask.tolist(), **others}


def _filled(rings, height, width):
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(rings, height, width))).astype(bool)


def _in_coco_layout(folder):
    """datumaro insists on the folders of COCO's own download."""
    if not (folder / "annotations.json").exists():
        return folder
    moved = folder.with_name("coco-moved")
    shutil.copytree(folder, moved / "images", dirs_exist_ok=True)
    (moved / "annotations").mkdir(exist_ok=True)
    (moved / "images/annotations.json").replace(moved / "annotations/instances_default.json")
    return moved


def supervision_reads(folder, format):
    def datasets(load=sv.DetectionDataset):
        if format == "coco":
            file = next(folder.rglob("*.json"))
            images = folder if file.parent == folder else folder / "images"
            yield load.from_coco(str(images), str(file), mask_rasterizer="pycocotools")
        elif format == "voc":
            yield load.from_pascal_voc(str(folder / "JPEGImages"), str(folder / "Annotations"))
        else:
            for split in ("train", "val"):
                if format.startswith("yolo"):
                    yield load.from_yolo(
                        *(str(folder / n) for n in (f"images/{split}", f"labels/{split}", "data.yaml"))
                    )
                else:
                    yield load.from_labelme(str(folder / split), str(folder / split))

    return {
        Path(path).stem: [_object(dataset.classes[id], box, mask) for box, mask, _, id, *_ in detections]
        for dataset in datasets()
        for path, _, detections in dataset  # which also opens each image
    }


def datumaro_reads(folder, format):
    name = {
        "coco": "coco_instances",
        "yolo-boxes": "yolo",
        "voc-from-0": "voc_detection",
        "png": "voc_segmentation",
        "png-colour": "voc_segmentation",
        "cvat": "cvat",
        "labelme-xml": "label_me",
    }[format]
    source = _in_coco_layout(folder) if format == "coco" else folder
    dataset, found = dm.Dataset.import_from(str(source), name), {}
    names = dataset.categories()[dm.AnnotationType.label]
    for item in dataset:
        groups = defaultdict(list)
        for row, one in enumerate(item.annotations):
            if one.type is not dm.AnnotationType.label and names[one.label].name != "background":
                groups[names[one.label].name, one.group or -1 - row].append(one)
        found[Path(item.id).name] = [_joined(label, parts, item) for (label, _), parts in groups.items()]
    return found


def _joined(label, parts, item):
    masks = [one.image for one in parts if one.type is dm.AnnotationType.mask]
    masks += [_filled([list(one.points)], *item.media.size) for one in parts if one.type is dm.AnnotationType.polygon]
    box = next((one.points for one in parts if one.type is dm.AnnotationType.bbox), None)
    return _object(label, box, np.any(masks, 0) if masks else None)


def darwin_reads(folder, format):
    from darwin.utils import parse_darwin_json

    found = {}
    for file in folder.rglob("*.json"):
        parsed, objects = parse_darwin_json(file), []
        for one in parsed.annotations:
            if one.annotation_class.annotation_type == "polygon":
                rings = [[point[axis] for point in path for axis in "xy"] for path in one.data["paths"]]
                pieces = [_filled([ring], parsed.image_height, parsed.image_width) for ring in rings]
                objects.append(_object(one.annotation_class.name, mask=np.logical_xor.reduce(pieces)))
        found[Path(parsed.filename).stem] = objects
    return found


def labelme_reads(folder, format):
    """With the flags and shapes as the editor gets them, and masks as its own export draws them."""
    sys.modules["PySide6"] = MagicMock()  # its package imports Qt for the editor, and the loader uses none of it
    from labelme import _utils as utils
    from labelme._label_file import read_label_file

    found = {}
    for file in folder.rglob("*.json"):
        loaded, groups = read_label_file(filename=str(file)), defaultdict(list)
        size = utils.img_data_to_pil(loaded.image_data).size[::-1]
        for row, shape in enumerate(loaded.shapes):
            groups[shape["label"], -1 - row if shape["group_id"] is None else shape["group_id"]].append(shape)
        found[file.stem] = [
            _object(
                label,
                mask=utils.shapes_to_label(img_shape=size, shapes=shapes, label_name_to_value={label: 1})[0],
                kinds=[shape["shape_type"] for shape in shapes],
                score=shapes[0]["other_data"].get("score"),
                file_flags=loaded.flags,
            )
            for (label, _), shapes in groups.items()
        ]
    return found


def brush_reads(folder, format):
    from label_studio_sdk.converter.brush import decode_rle

    found = {}
    for task in json.loads((folder / "tasks.json").read_bytes()):
        found[Path(task["data"]["image"]).stem] = [
            _object(one["value"]["brushlabels"][0], mask=pixels.reshape(-1, one["original_width"], 4)[..., 3])
            for one in task["annotations"][0]["result"]
            if one["type"] == "brushlabels" and (pixels := decode_rle(one["value"]["rle"])).size
        ]
    return found


def supervision_writes(folder, format, truth, photos):
    classes, boxes = sorted({one["label"] for objects in truth.values() for one in objects}), format.endswith("boxes")
    annotations = {
        photos[stem]: sv.Detections(
            np.array([one["box"] for one in objects]),
            None if boxes or format == "voc" else np.array([one["mask"] for one in objects]),
            class_id=np.array([classes.index(one["label"]) for one in objects]),
        )
        if objects
        else sv.Detections.empty()
        for stem, objects in truth.items()
    }
    dataset, images = sv.DetectionDataset(classes, list(annotations), annotations), str(folder / "images")
    if format == "coco":
        dataset.as_coco(images, str(folder / "annotations.json"))
    elif format == "voc":
        dataset.as_pascal_voc(images, str(folder / "annotations"))
    elif format == "labelme":
        dataset.as_labelme(images, images)
    else:
        dataset.as_yolo(images, str(folder / "labels"), str(folder / "data.yaml"))


def datumaro_writes(folder, format, truth, photos):
    classes = ["background"] * format.startswith("voc")
    classes += sorted({one["label"] for objects in truth.values() for one in objects})

    def shapes(number, one):
        known, (left, top, right, bottom) = {"label": classes.index(one["label"]), "group": number}, one["box"]
        if format.startswith("yolo") or format == "voc_detection":
            return [dm.Bbox(left, top, right - left, bottom - top, **known)]
        if format == "voc_segmentation" or not one["rings"]:
            return [dm.Mask(np.array(one["mask"], np.uint8), **known)]
        return [dm.Polygon(ring, **known) for ring in one["rings"]]

    items = [
        dm.DatasetItem(
            stem,
            subset=Path(photos[stem]).parent.name,
            media=dm.Image.from_file(photos[stem]),
            annotations=[shape for pair in enumerate(objects, 1) for shape in shapes(*pair)],
        )
        for stem, objects in truth.items()
    ]
    dm.Dataset.from_iterable(items, categories=classes).export(str(folder), format, save_media=True)


def brush_writes(folder, format, truth, photos):
    from label_studio_sdk.converter.brush import mask2rle

    def result(number, one):
        mask = np.array(one["mask"], np.uint8) * 255
        value = {"format": "rle", "rle": mask2rle(mask), "brushlabels": [one["label"]]}
        size = {"original_height": mask.shape[0], "original_width": mask.shape[1]}
        return {"id": f"r{number}", "type": "brushlabels", "value": value, **size}

    tasks = [
        {"data": {"image": f"{stem}.jpg"}, "annotations": [{"result": [result(*pair) for pair in enumerate(objects)]}]}
        for stem, objects in truth.items()
    ]
    folder.mkdir(parents=True)
    (folder / "tasks.json").write_text(json.dumps(tasks))


def _attempt(function, *arguments):
    """One job's failure must not hide the others' results."""
    try:
        return globals()[function](*arguments)
    except Exception:
        return traceback.format_exc()


if __name__ == "__main__":
    jobs = pickle.loads(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[2]).write_bytes(pickle.dumps({key: _attempt(*job) for key, job in jobs.items()}))
