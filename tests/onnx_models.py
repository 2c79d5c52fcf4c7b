"""Small ONNX graphs with the inputs, outputs and metadata of YOLO exports."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

SIDE = 64
NAMES = {0: "crop", 1: "weed"}


def table(layout, objects, classes=2):
    """The first output for (left, top, right, bottom, label, score, *mask weights) rows, padded as exports are."""
    rows = []
    for left, top, right, bottom, label, score, *weights in objects:
        centred = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        chances = np.where(np.arange(classes) == label, score, 0.005)
        rows.append(
            {
                "v8": [*centred, *chances],
                "v5": [*centred, score**0.5, *(chances / score**0.5)],
                "objects": [left, top, right, bottom, score, label],
            }[layout]
            + weights
        )
    padded = np.pad(np.float32(rows), ((0, 84 - len(rows)), (0, 0)))
    return padded.T if layout == "v8" else padded


def export(path, *outputs, shape=(1, 3, SIDE, SIDE), dtype=np.float32, **notes):
    """A graph that gives `outputs` times the red of the input's brightest pixel. A note that is None is left out."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    constants = [numpy_helper.from_array(np.int64([value]), name) for name, value in (("zero", 0), ("one", 1))]
    nodes = [
        helper.make_node("Slice", ["images", "zero", "one", "one"], ["red"]),
        helper.make_node("ReduceMax", ["red"], ["reddest"], keepdims=0),
    ]
    for index, output in enumerate(outputs):
        constants.append(numpy_helper.from_array(np.asarray(output, dtype)[None], f"constant{index}"))
        nodes.append(helper.make_node("Mul", [f"constant{index}", "reddest"], [f"output{index}"]))
    ends = [helper.make_tensor_value_info(f"output{index}", kind, None) for index in range(len(outputs))]
    graph = helper.make_graph(nodes, "yolo", [helper.make_tensor_value_info("images", kind, shape)], ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    notes = {"names": NAMES, "stride": 32, "imgsz": [SIDE, SIDE], "task": "detect", **notes}
    helper.set_model_props(model, {key: str(value) for key, value in notes.items() if value is not None})
    onnx.save(model, path)
    return path
