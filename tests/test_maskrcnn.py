"""Mask R-CNN's own parts. No test reaches a network: the downloads are replaced."""

from itertools import islice
from urllib.error import URLError

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision.models import resnet18
from torchvision.models.detection import maskrcnn_resnet50_fpn
from torchvision.ops import MultiScaleRoIAlign

from fieldpick.errors import InputError
from fieldpick.hardware import Hardware, choose_hardware
from fieldpick.images.photo import inspect
from fieldpick.images.views import GLANCE, whole
from fieldpick.labels import Annotation, Box, ImageLabels, Polygon
from fieldpick.labels.raster import Cutout, rasterise, to_bitmap
from fieldpick.models import Lesson, Order
from fieldpick.models.maskrcnn.design import Design, design_for
from fieldpick.models.maskrcnn.kind import KIND
from fieldpick.models.maskrcnn.network import MASK
from fieldpick.models.maskrcnn.pooling import Table
from fieldpick.models.maskrcnn.samples import samples
from fieldpick.models.training import fit
from fieldpick.options import Recipe

CLASSES = ["crop", "weed"]
TINY = Recipe("resnet18", "none", size=64)
COCO_FILE = "maskrcnn_resnet50_fpn_coco-bf2d0c1e.pth"


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    def refuse(*arguments, **options):
        raise URLError("no route")

    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", refuse)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *arguments: None)


def drawn(path, size, *objects):
    """Red objects on black; those to ignore are green."""
    canvas = np.zeros((*size[::-1], 3), np.uint8)
    for one in objects:
        canvas[rasterise(one.parts, *size).within(0, 0, *size)] = (0, 255, 0) if one.ignore else (255, 0, 0)
    Image.fromarray(canvas).save(path)
    return inspect(path).image, ImageLabels(*size, objects)


def disc(x, y, radius):
    pixels = cv2.circle(np.zeros((2 * radius + 1,) * 2, np.uint8), (radius, radius), radius, 1, -1) > 0
    return Annotation("crop", (to_bitmap(Cutout(x - radius, y - radius, pixels)),))


def order(recipe, task="instance", examples=(), before=None, classes=CLASSES):
    return Order(task, classes, examples, 0, choose_hardware("cpu"), recipe, before)


def lesson(examples, turning="any"):
    views = [whole(image, GLANCE) for image, _ in examples]
    return Lesson(views, np.full(len(views), 1 / len(views)), dict(examples), turning)


def some_samples(example, count, size):
    design = Design("instance", CLASSES, "resnet18", "none", 0.25, size)
    return list(islice(samples(design, lesson([example]), np.random.default_rng(0), cropped=True), count))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model that has learnt discs, and a new image of one, which it sees at half the size."""
    folder, places = tmp_path_factory.mktemp("discs"), np.random.default_rng(0).integers(35, 93, (8, 2)).tolist()
    examples = [drawn(folder / f"{row}.png", (128, 128), disc(x, y, 28)) for row, (x, y) in enumerate(places)]
    torch.manual_seed(0)
    model = KIND.create(order(TINY, examples=examples))
    fit(model.network, model.losses(lesson(examples), None, np.random.default_rng(0)), model.pace, lambda n: n / 35)
    return model, *drawn(folder / "new.png", (160, 128), disc(105, 50, 28))


def test_it_learns_and_answers_in_image_pixels(trained):
    model, image, labels = trained
    found = next(model.predict([whole(image, GLANCE)], None))
    assert found.labels[0] == 0 and found.scores[0] > 0.5 and (np.diff(found.scores) <= 0).all()
    assert found.masks[0].iou(rasterise(labels.objects[0].parts, 160, 128)) > 0.5
    np.testing.assert_allclose(found.boxes[0].reshape(2, 2).mean(0), [105, 50], atol=12)
    np.testing.assert_array_equal(found.class_scores[np.arange(len(found)), found.labels], found.scores)


def test_a_brief_look_keeps_the_best_object_however_faint(trained):
    model, image, _ = trained
    views = [whole(image, GLANCE)]
    brief, full = (next(model.predict(views, None, brief=brief, min_score=1.1)) for brief in (True, False))
    assert len(brief) == 1 and brief.masks is None and brief.embeddings is None
    assert len(full) == 0 and full.masks == () and full.class_scores.shape == (0, 2)


def test_passes_differ_and_share_all_before_the_dropout(trained):
    model, image, _ = trained
    calls, parts = [], (model.network.backbone, model.network.rpn, model.network.roi_heads.box_head.fc6)
    hooks = [part.register_forward_hook(lambda part, *rest: calls.append(part)) for part in parts]
    passes = next(model.passes([whole(image, GLANCE)], None, 5))
    for hook in hooks:
        hook.remove()
    assert calls == list(parts)
    assert [len(one.masks) for one in passes] == [1] * 5 and len({float(one.scores[0]) for one in passes}) == 5
    loose = next(model.passes([whole(image, GLANCE)], None, 2, min_score=0.3, nms=0.8))
    assert all(len(one) > 1 and one.scores.min() >= 0.3 for one in loose)


def test_a_restored_model_without_dropout_passes_as_it_predicts(trained):
    model, image, _ = trained
    again = KIND.restore({**model.describe(), "dropout": 0}, choose_hardware("cpu"))
    again.network.load_state_dict(model.network.state_dict())
    found = next(model.predict([whole(image, GLANCE)], None, min_score=0.5))
    for one in next(again.passes([whole(image, GLANCE)], None, 2)):
        np.testing.assert_allclose(one.boxes[0], found.boxes[0], atol=0.5)
        assert one.masks[0].iou(found.masks[0]) > 0.95


@pytest.mark.parametrize("task", KIND.tasks)
def test_bare_thin_and_tiny_images_give_finite_losses_and_boxes_within_them(tmp_path, task):
    outside, flat = Annotation("weed", (Box(-9, -9, -1, -1),)), Annotation("weed", (Box(5, 1, 5, 2),))
    examples = [
        drawn(tmp_path / "soil.png", (75, 51)),
        drawn(tmp_path / "thin.png", (900, 3), outside, flat, Annotation("crop", (Box(300, 0, 600, 3),))),
        drawn(tmp_path / "dot.png", (1, 1)),
    ]
    model = KIND.create(order(TINY, task))
    for example in examples:
        model.network.train()
        assert next(model.losses(lesson([example]), None, np.random.default_rng(0))).isfinite()
    views = [whole(image, GLANCE) for image, _ in examples]
    for view, found in zip(views, model.predict(views, None, brief=True), strict=True):
        assert 1 <= len(found) <= 12 and found.boxes.min() >= 0 and (found.boxes[:, 2:] <= view.window[2:]).all()
    assert any("mask" in name for name in model.network.state_dict()) == (task == "instance")


@pytest.mark.parametrize(
    "shape", [Box(200, 150, 260, 180), Polygon((200, 150, 270, 160, 220, 200)), *disc(230, 170, 25).parts]
)
def test_targets_follow_the_pixels_through_crops_and_turns(tmp_path, shape):
    example = drawn(tmp_path / "a.png", (601, 403), Annotation("weed", (shape,)))
    shown = [one for one in some_samples(example, 16, 320) if one.objects]
    assert len(shown) >= 5
    for one in shown:
        red = (one.pixels[..., 0] > 100) & (one.pixels[..., 1] < 70)
        seen = Cutout(0, 0, red).trimmed()
        np.testing.assert_allclose(one.boxes[0], seen.edges, atol=2.5)
        expected = cv2.resize(seen.pixels.astype(np.float32), (MASK, MASK))
        assert np.abs(one.mask(0, np.array(seen.edges)) - expected).mean() < 0.1
        assert one.labels.tolist() == [2] and one.view.size == (192, 192)


def test_an_ignored_region_is_hidden_but_not_the_target_in_it(tmp_path):
    crowd = Annotation("crop", (Box(10, 10, 118, 118),), ignore=True)
    example = drawn(tmp_path / "a.png", (128, 128), crowd, disc(64, 64, 20))
    for one in some_samples(example, 4, 128):
        assert len(one.objects) == 1 and (one.pixels[..., 1] > 180).mean() < 0.01
        assert ((one.pixels[..., 0] > 180) & (one.pixels[..., 1] < 50)).mean() > 0.03


@pytest.mark.parametrize("side", [7, 14])
def test_pooling_equals_torchvision(side):
    torch.manual_seed(0)
    levels = {str(n): torch.randn(2, 3, 160 >> n, 192 >> n, requires_grad=True) for n in range(4)}
    starts, sides = torch.rand(30, 2) * 100, torch.logspace(0, 2.7, 30)[:, None] * (torch.rand(30, 2) / 5 + 0.85)
    boxes = [torch.cat([starts, starts + sides], 1), torch.tensor([[0, 0, 768, 640.0], [750, 630, 768, 640]])]
    ours = Table(list(levels.values())).pooled(boxes, side)
    theirs = MultiScaleRoIAlign(list(levels), side, 2)(levels, boxes, [(640, 768)])
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)
    gradients = (torch.autograd.grad(one.square().sum(), list(levels.values())) for one in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)


def test_defaults_follow_the_backbone_the_device_and_the_images(tmp_path):
    large, small = ([drawn(tmp_path / f"{side}.png", (side + 50, side))] for side in (900, 200))
    usual = design_for(order(Recipe(), examples=large))
    assert (usual.backbone, usual.weights, usual.dropout, usual.size) == ("resnet50", "coco", 0.25, 512)
    assert design_for(Order("boxes", CLASSES, large, 0, Hardware(torch.device("cuda"), torch.float32))).size == 800
    other = design_for(order(Recipe("resnext101", dropout=0), examples=small))
    assert (other.weights, other.dropout, other.size) == ("imagenet", 0, 200)


@pytest.mark.parametrize(
    ("recipe", "fix"),
    [(Recipe("vgg"), "resnext101"), (Recipe(weights="voc"), "imagenet"), (Recipe("resnet18", "coco"), "--weights")],
)
def test_a_bad_recipe_is_refused_with_its_fix(recipe, fix):
    with pytest.raises(InputError, match=fix):
        KIND.check(recipe)


def test_coco_weights_load_under_their_published_names(tmp_path):
    source = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).state_dict()
    # The published file is older than these names, and its batch norm is frozen.
    older = {"rpn.head.conv.0.0.weight": "rpn.head.conv.weight"}
    older["roi_heads.mask_head.3.0.weight"] = "roi_heads.mask_head.mask_fcn4.weight"
    source = {name: tensor for name, tensor in source.items() if "num_batches" not in name}
    (tmp_path / "checkpoints").mkdir()
    torch.save({older.get(name, name): one for name, one in source.items()}, tmp_path / "checkpoints" / COCO_FILE)
    model = KIND.create(order(Recipe()))
    ours = model.network.state_dict()
    assert ours.keys() == source.keys()
    assert all(ours[name].equal(tensor) for name, tensor in source.items() if name not in model.by_class)
    assert {name for name in ours if ours[name].shape != source[name].shape} == set(model.by_class)
    assert all(len(ours[name]) == rows.shared + 2 * rows.each for name, rows in model.by_class.items())


def test_coco_weights_that_are_out_of_reach_or_damaged_name_the_fix(tmp_path):
    with pytest.raises(InputError, match="--weights imagenet"):
        KIND.create(order(Recipe()))
    (tmp_path / "checkpoints" / COCO_FILE).write_bytes(b"half a file")
    with pytest.raises(InputError, match="Delete it"):
        KIND.create(order(Recipe()))


def test_imagenet_weights_are_fetched_for_the_first_round_only(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="--weights none"):
        KIND.create(order(Recipe("resnet18")))
    source = resnet18().state_dict()
    save_file(source, tmp_path / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *arguments: tmp_path / "model.safetensors")
    first = KIND.create(order(Recipe("resnet18", size=96), "boxes"))
    trunk = first.network.backbone.body
    assert all(tensor.equal(source[name]) for name, tensor in trunk.state_dict().items())
    assert not trunk.conv1.weight.requires_grad and trunk.layer2[0].conv1.weight.requires_grad

    (tmp_path / "model.safetensors").unlink()
    second = KIND.create(order(Recipe(dropout=0.5), "boxes", before=first))
    assert second.describe() == {**first.describe(), "dropout": 0.5}
    with pytest.raises(InputError, match="--backbone"):
        KIND.create(order(Recipe("resnet50"), before=first))
