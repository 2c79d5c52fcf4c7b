"""One contract over every model and task. Training runs for a fixed number of steps, so no result depends on speed."""

import cv2
import numpy as np
import pytest
import torch
from devices import DEVICES
from PIL import Image

from fieldpick import InputError, Recipe
from fieldpick.features.encoder import Encoder
from fieldpick.features.reader import FeatureReader
from fieldpick.hardware import choose_hardware
from fieldpick.images.photo import inspect
from fieldpick.images.views import Features, tiles, whole
from fieldpick.labels import CONFIDENT, Annotation, Box, ImageLabels
from fieldpick.labels.classmap import class_map, likeliest
from fieldpick.labels.raster import Cutout, box_iou, rasterise, to_bitmap
from fieldpick.models import Order
from fieldpick.models.fchardnet import FcHarDNet
from fieldpick.models.field.mixing import mixed
from fieldpick.models.field.samples import Sample
from fieldpick.models.inheriting import inherit
from fieldpick.models.lesson import plain_lesson
from fieldpick.models.registry import MODELS, load_model, save_model
from fieldpick.models.training import fit
from fieldpick.progress import SILENT

EVERY = [(name, task) for name, kind in MODELS.items() for task in kind.tasks]
SMALL = {"maskrcnn": Recipe("resnet18", "none", size=64), "fchardnet": Recipe(size=96)}
CLASSES = ["ear", "cob"]


@pytest.fixture
def make_reader(tiny_encoder, tmp_path):
    def make(device="cpu", precision="auto"):
        encoder = Encoder(str(tiny_encoder), choose_hardware(device, precision))
        return FeatureReader(encoder, tmp_path / "cache", 10**9, SILENT)

    return make


def ears(path, places, size=(160, 160), radius=18):
    """Yellow ears on soil. One whose place ends in True is eaten bare: an ear and a cob on the very same pixels."""
    canvas, objects = np.full((*size[::-1], 3), (90, 70, 50), np.uint8), []
    for x, y, bare in places:
        cv2.circle(canvas, (x, y), radius, (240, 240, 240) if bare else (230, 190, 20), -1)
        disc = cv2.circle(np.zeros((2 * radius + 1,) * 2, np.uint8), (radius, radius), radius, 1, -1) > 0
        objects += [
            Annotation(name, (to_bitmap(Cutout(x - radius, y - radius, disc)),)) for name in CLASSES[: 1 + bare]
        ]
    Image.fromarray(canvas).save(path)
    return inspect(path).image, ImageLabels(*size, tuple(objects))


def small_set(folder, count=12, cobs=True, radius=18):
    places = np.random.default_rng(0).integers(25, 55, (count, 2, 2)) + np.array([[0, 0], [80, 80]])
    return [
        ears(folder / f"{row}.png", [(*one, cobs and row % 2 == 0), (*other, cobs and row % 2 == 1)], radius=radius)
        for row, (one, other) in enumerate(places.tolist())
    ]


def learn(name, examples, reader, steps, classes=CLASSES, before=None, task="instance"):
    torch.manual_seed(0)
    recipe = SMALL.get(name, Recipe())
    model = MODELS[name].create(Order(task, classes, examples, reader.depth, reader.encoder.hardware, recipe, before))
    if before:
        inherit(model, before, {})
    views = [view for image, _ in examples for view in tiles(image, model.span(image, reader))]
    losses = model.losses(plain_lesson(views, dict(examples), task), reader, np.random.default_rng(0))
    fit(model.network, losses, model.pace, lambda done: done / steps if steps else 1)
    return model


def predict(model, image, reader, **options):
    views = [whole(image, model.span(image, reader))]
    return next((model.chances if model.task == "semantic" else model.predict)(views, reader, **options))


def overlaps(found, labels):
    """For each labelled object, its best IoU with a prediction of its class."""
    best = []
    for one in labels.objects:
        own, mask = (
            found.where(found.labels == CLASSES.index(one.label)),
            rasterise(one.parts, labels.width, labels.height),
        )
        if own.masks is None:
            best.append(box_iou(own.boxes, np.array([mask.edges])).max(initial=0))
        else:
            best.append(max(map(mask.iou, own.masks), default=0))
    return best


def by_class(model, image, reader):
    """What the model says of each class: its chances, or its scores."""
    said = predict(model, image, reader, brief=True)
    return dict(zip(model.classes, said[1:] if model.task == "semantic" else said.class_scores[:1].T, strict=True))


@pytest.mark.parametrize(("name", "task"), EVERY)
@pytest.mark.parametrize("device", DEVICES)
def test_every_model_learns_one_class_beside_bare_soil_and_odd_sizes(make_reader, tmp_path, name, task, device):
    reader, soil = make_reader(device), ears(tmp_path / "soil.png", [])
    odd = (
        ears(tmp_path / "odd.png", [], (151, 37))[0],
        ImageLabels(151, 37, (Annotation("ear", (Box(0, 0, 50, 50),), ignore=True),)),
    )
    examples = [*small_set(tmp_path, cobs=False, radius=24), soil, odd]
    model = learn(name, examples, reader, 45 if name == "field" else 70, ["ear"], task=task)
    save_model(tmp_path / "model", name, model, {"round": 1})
    stored = load_model(tmp_path / "model", reader.encoder.hardware)
    assert (stored.kind, stored.notes, stored.model.task, stored.model.classes) == (name, {"round": 1}, task, ("ear",))
    image, labels = ears(tmp_path / "new.png", [(110, 45, False), (50, 115, False)], radius=24)
    np.testing.assert_allclose(
        by_class(stored.model, image, reader)["ear"], by_class(model, image, reader)["ear"], atol=1e-4
    )
    model, views = stored.model, [whole(image, model.span(image, reader))]
    others = [odd[0], ears(tmp_path / "strip.png", [], (701, 3))[0], ears(tmp_path / "dot.png", [], (1, 1))[0]]

    if task == "semantic":
        said, true = (
            class_map(likeliest(predict(model, image, reader), ["ear"], 160, 160), ["ear"]),
            class_map(labels, ["ear"]),
        )
        assert (said & true).sum() / (said | true).sum() > 0.8
        assert predict(model, soil[0], reader)[1].max() < 0.5
        for other in others:
            np.testing.assert_allclose(predict(model, other, reader).sum(0), 1, atol=1e-5)
        passes = next(model.pixel_passes(views, reader, 5))
        assert passes.shape[:2] == (5, 2) and passes.std(0).any()
        return
    found = predict(model, image, reader)
    assert (found.masks is None) == (task == "boxes") and (np.diff(found.scores) <= 0).all()
    assert min(overlaps(found.where(found.scores >= CONFIDENT), labels)) > 0.6
    assert not len(predict(model, soil[0], reader, min_score=CONFIDENT))
    for other in others:
        masks = predict(model, other, reader).masks or ()
        assert all(
            min(one.edges) >= 0 and one.edges[2] <= other.width and one.edges[3] <= other.height for one in masks
        )
    passes = next(model.passes(views, reader, 5, min_score=0.2))
    assert len(passes) == 5 and len({float(one.scores[0]) for one in passes}) > 1


@pytest.mark.parametrize(("name", "task"), EVERY)
def test_every_model_trains_in_fp32_and_hands_on_its_weights_by_class_name(make_reader, tmp_path, name, task):
    reader, examples = make_reader(precision="fp32"), small_set(tmp_path, 2)
    model = learn(name, examples, reader, 2, task=task)
    turned = learn(name, examples, reader, 0, CLASSES[::-1], model, task)
    before, after = (by_class(one, examples[0][0], reader) for one in (model, turned))
    assert not np.allclose(before["ear"], before["cob"], atol=1e-6)
    for label in CLASSES:
        np.testing.assert_allclose(after[label], before[label], atol=1e-5)


@pytest.mark.parametrize(("classes", "published"), [(19, 4_119_257), (3, 4_118_473)])
def test_fchardnet_has_the_published_parameter_count(classes, published):
    assert sum(weight.numel() for weight in FcHarDNet(classes).parameters()) == published


def test_images_with_an_up_and_a_down_are_not_turned(tmp_path):
    image, round_things = ears(tmp_path / "a.png", [(40, 40, False), (110, 120, False)])
    sky, person = (ImageLabels(160, 160, (Annotation("a", (box,)),)) for box in (Box(0, 0, 160, 60), Box(9, 9, 30, 90)))
    cases = (sky, "semantic"), (round_things, "semantic"), (person, "boxes"), (round_things, "boxes")
    turnings = [plain_lesson([whole(image, 4)], {image: labels}, task).turning for labels, task in cases]
    assert turnings == ["none", "any", "none", "quarters"]


def test_two_classes_on_the_same_pixels_then_a_third_class(make_reader, tmp_path):
    reader, examples = make_reader(), small_set(tmp_path)
    model = learn("field", examples, reader, 120)
    image, labels = ears(tmp_path / "new.png", [(110, 45, True), (50, 115, False)])
    found = predict(model, image, reader, min_score=CONFIDENT)
    assert len(found) == 3 and min(overlaps(found, labels)) > 0.8
    every = predict(model, image, reader)
    np.testing.assert_allclose(found.scores, every.scores[every.scores >= CONFIDENT], atol=0.02)
    assert not len(predict(model, ears(tmp_path / "soil.png", [])[0], reader, min_score=CONFIDENT))

    passes = next(model.passes([whole(image, model.span(image, reader))], reader, 4))
    assert all(len(one) for one in passes) and len({float(one.scores[0]) for one in passes}) > 1

    grown = learn("field", examples, reader, 0, [*CLASSES, "husk"], before=model)
    again = predict(grown, image, reader, min_score=CONFIDENT)
    assert again.class_scores.shape[1] == 3
    assert min(overlaps(again.where(again.labels < 2), labels)) > 0.8


def test_small_plants_on_24_megapixels_are_found_once_each(make_reader, tmp_path):
    def photo(name, seed):
        grid = np.mgrid[150:6000:400, 150:4000:400].reshape(2, -1).T
        places = grid + np.random.default_rng(seed).integers(-100, 100, grid.shape)
        return ears(tmp_path / name, [(x, y, False) for x, y in places.tolist()], (6000, 4000), 22)

    reader = make_reader()
    model = learn("field", [photo("a.jpg", 0)], reader, 120)
    image, labels = photo("b.jpg", 1)
    assert len(tiles(image, model.span(image, reader))) > 20
    found = predict(model, image, reader, min_score=CONFIDENT)
    assert len(found) == len(labels.objects) == 150
    assert min(overlaps(found, labels)) > 0.7


def test_images_of_a_rare_class_come_up_more_often(tmp_path):
    examples = [ears(tmp_path / f"{row}.png", [(30 + row, 80, row == 0)]) for row in range(40)]
    lesson = plain_lesson([whole(image, 4) for image, _ in examples], dict(examples), "instance")
    assert lesson.weights[0] > 3 * lesson.weights[1] and lesson.weights.sum() == pytest.approx(1)


def test_another_file_is_not_taken_for_a_model(tiny_encoder):
    with pytest.raises(InputError, match="not a fieldpick model"):
        load_model(tiny_encoder / "model.safetensors", choose_hardware("cpu"))


@pytest.mark.parametrize("seed", range(12))
def test_mixing_keeps_each_box_on_its_object(seed):
    rng, samples = np.random.default_rng(seed), []
    for x, y in rng.integers(0, 7, (4, 2)):
        pixels, codes = np.zeros((128, 160, 3), np.uint8), np.zeros((8, 10, 2), np.int8)
        pixels[y * 16 + 3 : y * 16 + 29, x * 16 + 5 : x * 16 + 20], codes[y : y + 2, x : x + 2] = 255, 127
        box = np.array([[5, 3, 20, 29]], np.float32) + np.tile([x, y], 2).astype(np.float32) * 16
        samples.append(Sample(Features(pixels, codes, np.ones((8, 10, 1), np.float32)), box, np.zeros(1, int), [], []))
    for one in mixed(samples, "any", rng):
        bright, covered = one.features.pixels[..., 0] > 127, np.zeros((128, 160), bool)
        for (left, top, right, bottom), label in zip(one.boxes.astype(int), one.labels, strict=True):
            covered[top:bottom, left:right] = True
            assert label < 0 or bright[top:bottom, left:right].mean() >= 0.1
        assert (
            not (bright & ~covered).any() and (one.features.grid[..., 0] > 63).repeat(16, 0).repeat(16, 1)[bright].all()
        )
