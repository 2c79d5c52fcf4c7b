import numpy as np
import pytest
from helpers import encoded
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fieldpick.labels import Annotation, Box, ImageLabels
from fieldpick.labels.raster import Cutout, to_bitmap
from fieldpick.metrics.mistakes import find_mistakes
from fieldpick.metrics.precision import match_image
from fieldpick.metrics.summary import summarise

CLASSES = ["soy", "grass", "caruru", "absent"]
SIDE = 64


def scene(rng):
    """Labelled objects and crowds, and predictions that are near, far, repeated, tied and of the wrong class."""

    def disc(x, y, radius):
        return np.hypot(*(np.mgrid[:SIDE, :SIDE] - np.array([y, x])[:, None, None])) < max(radius, 1.5)

    truth, predicted = [], []
    for _ in range(rng.integers(6)):
        place, label = np.array([*rng.uniform(8, 56, 2), rng.uniform(4, 14)]), int(rng.integers(3))
        truth.append((disc(*place), label, rng.random() < 0.15))
        for _ in range(rng.integers(4)):
            guess = label if rng.random() < 0.8 else int(rng.integers(4))
            predicted.append((disc(*place + rng.normal(0, 1.2, 3)), guess, round(rng.random(), 1)))
    for _ in range(rng.choice([0, 2, 120], p=[0.3, 0.6, 0.1])):
        predicted.append((disc(*rng.uniform(8, 56, 2), 6), 0, round(rng.random(), 2)))
    return truth, predicted


def pycocotools_precision(scenes):
    def entries(side):
        rows = [(image, *one) for image, scene in enumerate(scenes) for one in scene[side]]
        for id, (image, mask, label, last) in enumerate(rows, 1):
            place = {
                "id": id,
                "image_id": image,
                "category_id": label,
                "segmentation": encoded(mask),
                "area": mask.sum(),
            }
            yield {**place, "score" if side else "iscrowd": last}

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": id, "width": SIDE, "height": SIDE} for id in range(len(scenes))],
        "categories": [{"id": id} for id in range(len(CLASSES))],
        "annotations": list(entries(0)),
    }
    truth.createIndex()
    judge = COCOeval(truth, truth.loadRes(list(entries(1))), "segm")
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    return 100 * judge.stats, 100 * judge.eval["precision"][..., 0, -1]


@pytest.mark.parametrize("seed", range(6))
def test_ap_equals_pycocotools_overall_and_by_class(seed):
    rng = np.random.default_rng(seed)
    scenes = [scene(rng) for _ in range(25)]

    def labels(rows, key):
        objects = (Annotation(CLASSES[c], (to_bitmap(Cutout(0, 0, mask)),), **{key: last}) for mask, c, last in rows)
        return ImageLabels(SIDE, SIDE, tuple(objects))

    matchings = [match_image(labels(truth, "ignore"), labels(predicted, "score")) for truth, predicted in scenes]
    ours = summarise("val", CLASSES, matchings, range(25), []).evaluation
    stats, precision = pycocotools_precision(scenes)
    assert (ours.ap, ours.ap50) == pytest.approx(stats[:2], abs=1e-9)
    for index, name in enumerate(CLASSES[:3]):
        expected = precision[..., index].mean(), precision[0, :, index].mean()
        assert (ours.per_class[name].ap, ours.per_class[name].ap50) == pytest.approx(expected, abs=1e-9)
    assert ours.per_class["absent"].ap is None and not ours.per_class["absent"].measured
    assert ours.interval[0] < ours.ap < ours.interval[1] + 5


def squares(*rows):
    return ImageLabels(99, 20, tuple(Annotation(name, (Box(x, 0, x + 10, 10),), score) for name, x, score in rows))


def test_no_prediction_scores_zero_and_few_objects_are_not_measured():
    result = summarise("val", ["soy"], [match_image(squares(("soy", 0, None)), squares())], [0], []).evaluation
    assert (result.ap, result.interval, result.per_class["soy"].measured) == (0, None, False)


def test_images_of_one_group_widen_the_interval():
    truth = squares(("soy", 0, None))
    matchings = [match_image(truth, squares(("soy", 0 if row < 20 else 50, 0.9))) for row in range(40)]
    apart, together = (
        summarise("val", ["soy"], matchings, np.arange(40) // size, []).evaluation.interval for size in (1, 10)
    )
    assert np.ptp(together) > 1.5 * np.ptp(apart)


def test_mistakes_are_told_apart():
    truth = squares(("soy", 0, None), ("soy", 20, None), ("grass", 40, None))
    predicted = squares(("soy", 0, 0.9), ("soy", 20, 0.1), ("soy", 40, 0.8), ("grass", 70, 0.7))
    found = find_mistakes(truth, predicted)
    assert (found.right, found.missed, found.false) == (
        [predicted.objects[0]],
        [truth.objects[1]],
        [predicted.objects[3]],
    )
    assert found.confused == [(predicted.objects[2], truth.objects[2])]
