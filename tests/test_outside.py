"""Models made elsewhere, opened as the workflows open them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.error import URLError

import numpy as np
import pytest
import torch
from onnx_models import SIDE, export, table
from PIL import Image
from torchvision.models import WeightsEnum, get_model
from torchvision.ops import box_convert, box_iou

from fieldpick import InputError
from fieldpick.hardware import Hardware
from fieldpick.images import photo
from fieldpick.images.views import GLANCE, whole
from fieldpick.models import Detector, Segmenter
from fieldpick.models.outside import is_outside, open_outside
from fieldpick.models.outside.letterbox import Letterbox

CPU = Hardware(torch.device("cpu"), torch.float32)
WIDTH, HEIGHT = 256, 128  # in a YOLO input of 64 x 64: a quarter of the size, 16 pixels down
ONE = {"boxes": [[10, 20, 30, 40]], "labels": [1], "scores": [0.5]}


def view_of(path):
    return whole(photo.inspect(path).image, GLANCE)


@pytest.fixture
def view(tmp_path):
    Image.new("RGB", (WIDTH, HEIGHT), (255, 0, 0)).save(tmp_path / "red.png")
    return view_of(tmp_path / "red.png")


def own(output, task="boxes", classes=("crop", "weed")):
    return SimpleNamespace(classes=classes, task=task, predict=lambda pixels: output)


def opened(source, task="boxes", **renamed):
    """With `renamed`, every other class is dropped."""
    return open_outside(source, CPU, task, lambda names: [renamed.get(name) if renamed else name for name in names])


def found_by(model, view, **options):
    [found] = model.predict([view], None, **options)
    return found


def test_a_model_gets_upright_writable_pixels_in_order(tmp_path):
    turned = Image.Exif()
    turned[274] = 6
    for shade in range(12):
        Image.new("RGB", (40, 30), (shade * 20, 0, 0)).save(tmp_path / f"{shade}.jpg", exif=turned)
    plain = SimpleNamespace(classes=["crop", "weed"], predict=Mock(return_value=ONE))
    model, views = opened(plain), [view_of(tmp_path / f"{shade}.jpg") for shade in range(12)]
    assert isinstance(model, Detector) and model.span(views[0].image, None) == GLANCE
    assert len(list(model.predict(views, None))) == 12
    given = [call.args[0] for call in plain.predict.call_args_list]
    assert {(one.shape, one.dtype.name, one.flags.writeable) for one in given} == {((40, 30, 3), "uint8", True)}
    assert [round(one[0, 0, 0] / 20) for one in given] == list(range(12))


@pytest.mark.parametrize("form", [list, np.array, lambda rows: torch.tensor(rows).bfloat16().requires_grad_()])
def test_objects_come_clipped_and_likeliest_first(form, view):
    boxes = [[-8, 4, 16, 200], [8, 8, 32, 32], [300, 0, 320, 8]]
    model = opened(own({"boxes": form(boxes), "labels": form([0, 1, 1]), "scores": form([0.25, 0.5, 1])}))
    found = found_by(model, view)
    assert found.boxes.tolist() == [[8, 8, 32, 32], [0, 4, 16, HEIGHT]]
    assert (found.labels.tolist(), found.class_scores.tolist()) == ([1, 0], [[0, 0.5], [0.25, 0]])
    assert (found.boxes.dtype, found.labels.dtype, found.class_scores.dtype) == (np.float32, np.int64, np.float32)
    assert found.masks is None and found.embeddings is None
    assert found_by(model, view, min_score=0.5).scores.tolist() == [0.5]


@pytest.mark.parametrize("task", ["boxes", "instance"])
def test_bare_soil(task, view):
    nothing = {key: [] for key in (*ONE, "class_scores", "masks")}
    found = found_by(opened(own(nothing, task), task, crop="plant", weed="plant"), view)
    assert (found.boxes.shape, found.class_scores.shape) == ((0, 4), (0, 1))
    assert found.masks == (() if task == "instance" else None)


def test_classes_are_merged_and_dropped(view):
    output = {
        "boxes": [[0, 0, 50, 50], [1, 1, 50, 50], [2, 2, 50, 50], [60, 0, 90, 50], [0, 0, 50, 50]],
        "labels": [0, 2, 0, 2, 1],
        "scores": [0.875, 0.75, 0.625, 0.5, 1],
        "class_scores": [[0.875, 0, 0.25], [0, 0, 0.75], [0.625, 0, 0], [0.25, 0.25, 0.5], [0, 1, 0]],
    }
    model = opened(own(output, classes=["car", "dog", "truck"]), car="vehicle", truck="vehicle")
    found = found_by(model, view)
    assert model.classes == ("vehicle",) and found.labels.tolist() == [0, 0, 0]
    assert found.class_scores.tolist() == [[0.875], [0.625], [0.5]]  # only the truck on the car is a repeat


@pytest.mark.parametrize("form", [np.array, list, lambda masks: torch.tensor(masks * 0.6 + 0.2)[:, None]])
def test_masks_follow_their_boxes(form, view):
    masks = np.zeros((15, HEIGHT, WIDTH), bool)
    for row in range(14):  # the last, and likeliest, stays empty
        masks[row, 5:9, row : row + 3] = True
    output = {"boxes": [[0, 0, 20, 20]] * 15, "labels": [0] * 15, "scores": np.arange(15) / 15, "masks": form(masks)}
    model = opened(own(output, "instance"), "instance")
    assert [mask.edges for mask in found_by(model, view).masks] == [(row, 5, row + 3, 9) for row in range(13, -1, -1)]
    brief = found_by(model, view, brief=True)
    assert brief.masks is None and brief.scores == pytest.approx(np.arange(14, 2, -1) / 15)
    for_boxes = opened(own(output, "instance"), "boxes")
    assert for_boxes.task == "boxes" and found_by(for_boxes, view).masks is None


@pytest.mark.parametrize(
    ("classes", "values", "renamed", "expected"),
    [
        (["crop", "background", "weed"], [0.5, 0.2, 0.3], {}, [0.2, 0.5, 0.3]),
        (["soil", "dock", "grass"], [0.5, 0.2, 0.3], {"dock": "weed", "grass": "weed"}, [0.5, 0.5]),
        (["crop"], [0.7], {}, [0.3, 0.7]),
        (["crop", "weed"], [0.9, 0.6], {}, [0, 0.6, 0.4]),
    ],
)
def test_chances_start_with_background_and_add_up(classes, values, renamed, expected, view):
    model = opened(own(np.tile(np.reshape(values, (-1, 1, 1)), (200, 400)), "semantic", classes), "semantic", **renamed)
    [full], [brief] = model.chances([view], None), model.chances([view], None, brief=True)
    assert isinstance(model, Segmenter) and full.dtype == np.float32
    assert (full.shape[1:], brief.shape[1:]) == ((200, 400), view.size[::-1])
    assert full[:, 0, 0] == pytest.approx(expected, abs=1e-6) and brief[:, 0, 0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("task", "output", "message"),
    [
        ("boxes", [ONE], "a list. Return one dict"),
        ("boxes", {"boxes": [], "labels": []}, "no `scores`"),
        ("boxes", {**ONE, "boxes": [1, 2, 3, 4]}, "`boxes` of shape (4,)"),
        ("boxes", {**ONE, "boxes": [[50, 50, 10, 10]]}, "not width and height"),
        ("boxes", {**ONE, "boxes": [[0.1, 0.1, 0.5, 0.5]]}, "fractions of the image"),
        ("boxes", {**ONE, "labels": ["weed"]}, "`labels` that cannot be read"),
        ("boxes", {**ONE, "labels": [2]}, "the label 2. Return indices into `classes`, from 0 to 1"),
        ("boxes", {**ONE, "scores": [0.5, 0.5]}, "`scores` of shape (2,) for 1 boxes"),
        ("boxes", {**ONE, "scores": [87]}, "from 0 to 1"),
        ("boxes", {**ONE, "scores": [np.nan]}, "NaN"),
        ("boxes", {**ONE, "class_scores": [[0.1, 0.2, 0.3]]}, "Return shape (1, 2)"),
        ("instance", ONE, "no `masks` for 1 boxes"),
        ("instance", {**ONE, "masks": np.ones((1, 28, 28))}, "height and width, (128, 256)"),
        ("semantic", np.zeros((8, 8, 2)), "Return (2, h, w)"),
        ("semantic", np.full((2, 8, 8), -3), "softmax"),
    ],
)
def test_wrong_output_is_explained(task, output, message, view):
    model = opened(own(output, task), task)
    with pytest.raises(InputError, match=re.escape(message)):
        list((model.chances if task == "semantic" else model.predict)([view], None))


@pytest.mark.parametrize(
    ("source", "task", "message"),
    [
        (object(), "boxes", "no method `predict`"),
        (SimpleNamespace, "boxes", "this is a class"),
        (own(ONE, classes="crop"), "boxes", "a list of names"),
        (own(ONE, "detect"), "boxes", "Choose from: boxes"),
        (own(ONE), "instance", "gives boxes, and the project needs a mask"),
        (own(ONE, "instance"), "semantic", "--task instance"),
        (own(ONE, "semantic"), "boxes", "--task semantic"),
        ("absent.onnx", "boxes", "no such file"),
        ("yolo", "boxes", "not a model that fieldpick can run"),
    ],
)
def test_unfit_models_are_refused_on_opening(source, task, message):
    with pytest.raises(InputError, match=re.escape(message)):
        opened(source, task)


def test_which_sources_are_outside(tmp_path, monkeypatch, tiny_encoder):
    monkeypatch.chdir(tmp_path)
    Path("runs/labels").mkdir(parents=True)
    Path("runs/config.json").write_text('{"epochs": 3}')
    theirs = ["ssd", "ssdlite", "a/best.pt", Path("best.ONNX"), "owner/detr-v1.5", tiny_encoder, own(ONE)]
    others = [None, "field", "runs", "runs/labels", "runs/x.json", "models/1.safetensors", "./x", "/x", "a/b/c"]
    assert [source for source in theirs + others if is_outside(source)] == theirs


def test_telling_sources_apart_loads_no_library():
    code = "import sys, fieldpick.models.outside as o; o.is_outside('a/b'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers", "onnxruntime"} & set(loaded)


@pytest.mark.parametrize("suffix", [".pt", ".pth"])
def test_a_pickle_is_answered_with_the_export_command(suffix, tmp_path):
    path = tmp_path / f"Jo's best{suffix}"
    path.write_bytes(b"not even a pickle")
    with pytest.raises(InputError) as refusal:
        opened(path)
    command, option = map(shlex.split, re.findall("`(.*?)`", str(refusal.value))[:2])
    assert command == ["yolo", "export", f"model={path.with_suffix('.pt')}", "format=onnx"]
    assert option == ["--model", str(path.with_suffix(".onnx"))]
    assert ("rename" in str(refusal.value)) == (suffix == ".pth")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    source, package = export(tmp_path / "m.onnx", np.zeros((6, 84))), "onnxruntime"
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=re.escape('pip install ".[onnx]"')):
        opened(source)


@pytest.mark.parametrize("layout", ["v8", "v5", "objects"])
@pytest.mark.parametrize("task", ["boxes", "instance"])
@pytest.mark.parametrize("classes", [1, 2])  # with either, one of the raw layouts has six numbers to an anchor
def test_yolo_layouts(layout, task, classes, tmp_path, view):
    objects = [(36, 20, 60, 44, 0, 0.5), (4, 20, 28, 44, classes - 1, 0.75)]
    if layout != "objects":
        objects.append((5, 20, 28, 44, classes - 1, 0.625))
    prototypes = np.ones((2, 16, 16))
    prototypes[1, 8:] = -1  # on in the upper half only
    weights = [(1, 0), (0, 1), (1, 0)] if task == "instance" else [()] * 3
    rows = [(*one, *more) for one, more in zip(objects, weights, strict=False)]
    names, notes = ["crop", "weed"][:classes], {"task": "segment" if task == "instance" else "detect"}
    notes = (
        {"names": names, "task": None, "imgsz": None} if layout == "v5" else {"names": dict(enumerate(names)), **notes}
    )
    outputs = [table(layout, rows, classes), prototypes][: 1 + (task == "instance")]
    model = opened(export(tmp_path / "m.onnx", *outputs, **notes), task)
    found = found_by(model, view)
    assert model.classes == tuple(names) and found.labels.tolist() == [classes - 1, 0]
    assert found.boxes.tolist() == [[16, 16, 112, 112], [144, 16, 240, 112]]
    assert found.class_scores.max(1) == pytest.approx([0.75, 0.5]) == found.scores
    if task == "instance":
        assert [mask.edges for mask in found.masks] == [(16, 16, 112, 64), (144, 16, 240, 112)]


@pytest.mark.parametrize(
    ("options", "top"),
    [
        ({"shape": ("batch", 3, "height", "width")}, 80),  # 64 x 32, with no padding
        ({"shape": (1, 3, 32, SIDE)}, 80),
        ({"shape": (4, 3, SIDE, SIDE)}, 16),
        ({"dtype": np.float16}, 16),
    ],
)
def test_yolo_inputs(options, top, tmp_path, view):
    model = opened(export(tmp_path / "m.onnx", table("v8", [(4, 20, 28, 30, 1, 0.75)]), **options))
    assert found_by(model, view).boxes.tolist() == [[16, top, 112, top + 40]]


def test_yolo_makes_only_the_masks_that_are_wanted(tmp_path, view, monkeypatch):
    rows = table("v8", [(4, 20, 28, 44, 0, 0.75, 1), (36, 20, 60, 44, 1, 0.5, 1)])
    path = export(tmp_path / "m.onnx", rows, np.ones((1, 16, 16)), task="segment")
    made, mask = [], Letterbox.mask
    monkeypatch.setattr(Letterbox, "mask", lambda *arguments: made.append(1) or mask(*arguments))
    assert len(found_by(opened(path), view)) == len(found_by(opened(path, "instance"), view, brief=True)) == 2
    assert not made
    assert len(found_by(opened(path, "instance", weed="weed"), view)) == len(made) == 1


@pytest.mark.parametrize("layout", ["v8", "objects"])
def test_yolo_on_bare_soil(layout, tmp_path, view):
    rows = table(layout, [(4, 20, 28, 44, 0, 0.001, 1)])
    model = opened(export(tmp_path / "m.onnx", rows, np.ones((1, 16, 16)), task="segment"), "instance")
    assert found_by(model, view).masks == ()


def test_a_letterbox_centres_the_image_on_grey():
    canvas = Letterbox.fitting((30, 100), (64, 64), 32).fill(np.full((100, 30, 3), 255, np.uint8))
    assert canvas.shape == (64, 32, 3) and canvas[0, :, 0].tolist() == [114] * 6 + [255] * 19 + [114] * 7


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((57, 84), {"task": "pose"}, "the task `pose`"),
        ((7, 84), {"task": "obb"}, "the task `obb`"),
        ((2,), {"task": "classify"}, "the task `classify`"),
        ((2,), {"task": None}, "is not boxes of 2 classes"),
        ((9, 84), {}, "is not boxes of 2 classes"),
        ((300, 6), {"head": "RTDETRDecoder"}, "RT-DETR"),
        ((6, 84), {"names": None}, "no class names"),
        ((6, 84), {"names": "crop weed"}, "no class names"),
        ((6, 84), {"shape": (1, SIDE, SIDE, 3)}, "RGB images"),
    ],
)
def test_other_onnx_models_are_refused(shape, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        opened(export(tmp_path / "m.onnx", np.zeros(shape), **options))


def test_a_damaged_onnx_file_is_refused(tmp_path):
    (tmp_path / "m.onnx").write_text("<html>")
    with pytest.raises(InputError, match="cannot load it"):
        opened(tmp_path / "m.onnx")


def test_detr_finds_people(shared, capfd):
    folder = shared / "data" / "people"
    model = opened("facebook/detr-resnet-50")
    assert model.classes[0] == "person" and "N/A" not in model.classes
    assert "Loading" not in capfd.readouterr().err
    for stem in ("000000000086", "000000000328"):
        view = view_of(folder / "images" / "train" / f"{stem}.jpg")
        found = found_by(model, view, min_score=0.9)
        truth = np.loadtxt(folder / "labels" / "train" / f"{stem}.txt", ndmin=2)[:, 1:] * np.tile(view.window[2:], 2)
        people = torch.from_numpy(found.boxes[found.labels == 0])
        assert box_iou(box_convert(torch.tensor(truth), "cxcywh", "xyxy"), people).max(1).values.min() > 0.7
        assert found.class_scores.argmax(1).tolist() == found.labels.tolist()


@pytest.fixture
def yolos(tmp_path):
    """A folder with a tiny untrained detector."""
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = YolosConfig(**sizes, image_size=[32, 64], id2label={0: "N/A", 1: "crop", 2: "weed"})
    network = YolosForObjectDetection(config)
    network.class_labels_classifier.layers[-1].bias.data[2] = 5
    network.save_pretrained(tmp_path / "yolos")
    YolosImageProcessor(size={"shortest_edge": 32, "longest_edge": 64}).save_pretrained(tmp_path / "yolos")
    return tmp_path / "yolos"


def test_a_transformers_folder(yolos, view):
    model = opened(yolos)
    found = found_by(model, view)
    assert model.classes == ("crop", "weed") and set(found.labels) == {1}
    assert found.class_scores[:, 1] == pytest.approx(found.scores)


def test_unfit_transformers_folders_are_refused(yolos, tiny_encoder):
    from safetensors.torch import load_file, save_file

    with pytest.raises(InputError, match="`dinov2`, which is no object detector"):
        opened(tiny_encoder)
    weights = load_file(yolos / "model.safetensors")
    torch.save(weights, yolos / "pytorch_model.bin")
    save_file({key: one.clone() for key, one in weights.items() if "bbox" not in key}, yolos / "model.safetensors")
    with pytest.raises(InputError, match="weights lack bbox_predictor"):
        opened(yolos)
    (yolos / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"cannot load it .*model\.safetensors"):
        opened(yolos)
    (yolos / "config.json").write_text('{"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}')
    (yolos / "mine.py").write_text("raise SystemExit('it ran')")
    with pytest.raises(InputError, match="needs no code of its own"):
        opened(yolos)


def test_failed_downloads_are_explained(monkeypatch):
    fetch = Mock(side_effect=URLError("no route"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
    monkeypatch.setattr(WeightsEnum, "get_state_dict", fetch)
    for source in ("owner/detector", "ssdlite"):
        with pytest.raises(InputError, match="gives boxes"):
            opened(source, "instance")
    assert not fetch.called
    with pytest.raises(InputError, match=r"cannot be fetched from huggingface\.co"):
        opened("owner/detector")
    with pytest.raises(InputError, match=r"no route.*put https://\S+ssdlite\S+ in \S+checkpoints"):
        opened("ssdlite")


@pytest.mark.parametrize("name", ["ssd", "ssdlite"])
def test_ssd_gives_coco_classes_in_image_pixels(name, view, monkeypatch):
    def untrained(builder, weights, **options):
        network = get_model(builder, weights_backbone=None, **options)
        head = network.head.classification_head
        # Whatever the image, each anchor holds a dog, or else the gap in COCO's numbering that is number 12.
        logits = torch.zeros(91).index_fill(0, torch.tensor([12, 18]), 9)
        head.register_forward_hook(lambda module, inputs, output: logits.expand_as(output))
        network.head.regression_head.register_forward_hook(lambda module, inputs, output: output * 0)
        network.topk_candidates = 10**4
        network.score_thresh, network.detections_per_img = 0.1, 10**4
        return network

    monkeypatch.setattr("fieldpick.models.outside.ssd.get_model", untrained)
    model = opened(name)
    found = found_by(model, view)
    assert len(model.classes) == 80 and {model.classes[label] for label in found.labels} == {"dog"}
    # The anchors lie evenly over the image.
    centres = found.boxes.reshape(-1, 2).mean(0)
    assert centres == pytest.approx([WIDTH / 2, HEIGHT / 2], rel=0.08)
