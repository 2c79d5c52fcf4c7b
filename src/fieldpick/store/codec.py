"""Label values as the JSON that the store keeps."""

import base64
import json
from dataclasses import astuple
from typing import Any

from fieldpick.labels import Annotation, Bitmap, Box, ClassMap, ImageLabels, Polygon, Shape, Stroke


def encode(labels: ImageLabels) -> str:
    content: dict[str, Any] = {
        "size": [labels.width, labels.height],
        "objects": [
            {
                "label": one.label,
                "parts": list(map(_encode_part, one.parts)),
                "score": one.score,
                "ignore": one.ignore,
                "extra": one.extra,
            }
            for one in labels.objects
        ],
        "extra": labels.extra,
        "strokes": [[one.label, one.xy, one.joined, one.extra] for one in labels.strokes],
    }
    if labels.class_map:
        content["class_map"] = {"names": labels.class_map.names, "png": base64.b64encode(labels.class_map.png).decode()}
    return json.dumps(content, separators=(",", ":"))


def decode(text: str) -> ImageLabels:
    content = json.loads(text)
    objects = tuple(
        Annotation(**{**one, "parts": tuple(map(_decode_part, one["parts"]))}) for one in content["objects"]
    )
    stored = content.get("class_map")
    class_map = stored and ClassMap(tuple(stored["names"]), base64.b64decode(stored["png"]))
    strokes = tuple(Stroke(label, tuple(xy), joined, extra) for label, xy, joined, extra in content["strokes"])
    return ImageLabels(content["size"][0], content["size"][1], objects, class_map, content["extra"], strokes)


def _encode_part(part: Shape) -> list[Any]:
    if isinstance(part, Polygon):
        return ["polygon", *part.xy]
    return ["box" if isinstance(part, Box) else "bitmap", *astuple(part)]


def _decode_part(stored: list[Any]) -> Shape:
    kind, *values = stored
    if kind == "polygon":
        return Polygon(tuple(values))
    return Box(*values) if kind == "box" else Bitmap(*values)
