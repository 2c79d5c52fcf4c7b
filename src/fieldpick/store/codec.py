"""Label values as the JSON that the store keeps."""

import json
from typing import Any

from fieldpick.labels import Annotation, Bitmap, Box, ImageLabels, Polygon, Shape, Stroke


def encode(labels: ImageLabels) -> str:
    objects = [
        [one.label, list(map(_encode_part, one.parts)), one.score, one.ignore, one.attributes, one.extra]
        for one in labels.objects
    ]
    strokes = [[one.label, one.xy, one.joined, one.attributes] for one in labels.strokes]
    rest = {"tags": labels.tags, "class_map": labels.class_map, "extra": labels.extra}
    content = {"width": labels.width, "height": labels.height, "objects": objects, "strokes": strokes, **rest}
    return json.dumps(content, separators=(",", ":"))


def decode(text: str) -> ImageLabels:
    content = json.loads(text)
    objects = tuple(
        Annotation(label, tuple(map(_decode_part, parts)), *rest) for label, parts, *rest in content["objects"]
    )
    strokes = tuple(Stroke(label, tuple(xy), *rest) for label, xy, *rest in content["strokes"])
    return ImageLabels(**content | {"objects": objects, "strokes": strokes})


def _encode_part(part: Shape) -> list[Any]:
    if isinstance(part, Polygon):
        return ["polygon", *part.xy]
    return ["box" if isinstance(part, Box) else "bitmap", *(getattr(part, name) for name in part.__match_args__)]


def _decode_part(stored: list[Any]) -> Shape:
    kind, *values = stored
    if kind == "polygon":
        return Polygon(tuple(values))
    return Box(*values) if kind == "box" else Bitmap(*values)
