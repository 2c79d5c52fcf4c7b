"""Training here runs for a fixed number of steps, so no result depends on the machine's speed."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from fieldpick import InputError
from fieldpick.features.encoder import Encoder
from fieldpick.features.reader import FeatureReader
from fieldpick.hardware import choose_hardware
from fieldpick.images.photo import inspect
from fieldpick.images.views import tiles, whole
from fieldpick.labels import CONFIDENT, Annotation, Box, ImageLabels
from fieldpick.labels.raster import Cutout, rasterise, to_bitmap
from fieldpick.models import Stochastic
from fieldpick.models.lesson import plan_lesson
from fieldpick.models.registry import MODELS, load_model, save_model
from fieldpick.models.training import fit
from fieldpick.progress import SILENT

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available(), *["mps"] * torch.backends.mps.is_available()]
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


def small_set(folder, count=12):
    places = np.random.default_rng(0).integers(25, 55, (count, 2, 2)) + np.array([[0, 0], [80, 80]])
    return [
        ears(folder / f"{row}.png", [(*one, row % 2 == 0), (*other, row % 2 == 1)])
        for row, (one, other) in enumerate(places.tolist())
    ]


def learn(name, examples, reader, steps, classes=CLASSES, before=None):
    torch.manual_seed(0)
    model = MODELS[name].create(classes, examples, reader.depth, reader.encoder.hardware, before)
    views = [view for image, _ in examples for view in tiles(image, model.span(image, reader))]
    lesson = plan_lesson(views, dict(examples), reader, 0, lambda: None)
    fit(
        model.network, model.losses(lesson, reader, np.random.default_rng(0)), lambda done: done / steps if steps else 1
    )
    return model


def predict(model, image, reader, **options):
    return next(model.predict([whole(image, model.span(image, reader))], reader, **options))


def overlaps(found, labels):
    """For each labelled object, its best IoU with a prediction of its class."""
    return [
        max(
            (
                rasterise(one.parts, labels.width, labels.height).iou(mask)
                for mask, label in zip(found.masks, found.labels, strict=True)
                if CLASSES[label] == one.label
            ),
            default=0,
        )
        for one in labels.objects
    ]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_every_model_trains_predicts_and_comes_back_from_its_file(make_reader, tmp_path, name, device, precision):
    reader, examples = make_reader(device, precision), small_set(tmp_path, 2)
    crowd = Annotation("ear", (Box(0, 0, 50, 50),), ignore=True)
    examples += [
        ears(tmp_path / "soil.png", []),
        (ears(tmp_path / "odd.png", [], (150, 40))[0], ImageLabels(150, 40, (crowd,))),
    ]
    model, image = learn(name, examples, reader, 3), examples[0][0]
    found = predict(model, image, reader)
    assert len(found.masks) == len(found) and (np.diff(found.scores) <= 0).all()
    assert all(min(mask.edges) >= 0 and max(mask.edges) <= 160 for mask in found.masks)
    boxes = predict(model, image, reader, masks=False)
    assert len(boxes) and boxes.embeddings.shape[1] == reader.depth and boxes.class_scores.shape[1] == 2
    save_model(tmp_path / "model", name, model, {"round": 1})
    stored = load_model(tmp_path / "model", reader.encoder.hardware)
    assert stored.notes == {"round": 1}
    np.testing.assert_allclose(predict(stored.model, image, reader, masks=False).scores, boxes.scores, atol=1e-4)
    if isinstance(model, Stochastic):
        assert len(next(model.passes([whole(image, 20)], reader, 5))) == 5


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


def test_images_of_a_rare_class_come_up_more_often(make_reader, tmp_path):
    examples = [ears(tmp_path / f"{row}.png", [(30 + row, 80, row == 0)]) for row in range(40)]
    lesson = plan_lesson([whole(image, 4) for image, _ in examples], dict(examples), make_reader(), 0, lambda: None)
    assert lesson.weights[0] > 3 * lesson.weights[1] and lesson.weights.sum() == pytest.approx(1)


def test_another_file_is_not_taken_for_a_model(tiny_encoder):
    with pytest.raises(InputError, match="not a fieldpick model"):
        load_model(tiny_encoder / "model.safetensors", choose_hardware("cpu"))
