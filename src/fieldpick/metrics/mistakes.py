"""What a model got wrong on one image, as a person would put it."""

from collections.abc import Mapping
from dataclasses import dataclass

from fieldpick.labels import CONFIDENT, Annotation, ImageLabels
from fieldpick.metrics.precision import match_image, overlaps_of


@dataclass(frozen=True)
class Mistakes:
    right: list[Annotation]
    missed: list[Annotation]
    false: list[Annotation]
    confused: list[tuple[Annotation, Annotation]]  # the prediction, and the object of another class under it

    def cost(self, objects: Mapping[str, int]) -> float:
        """Roughly what they take off AP: a mistake counts for more in a class with few `objects`."""
        wrong = [*self.missed, *self.false, *(one for pair in self.confused for one in pair)]
        return sum((one.score or 1) / max(objects.get(one.label, 0), 10) for one in wrong)


def find_mistakes(truth: ImageLabels, predicted: ImageLabels, *, boxes: bool = False) -> Mistakes:
    """Among the predictions that `predict` would keep, at an IoU of 0.5."""
    right, missed, false, confused = [], [], [], []
    for one in match_image(truth, predicted, boxes=boxes).values():
        sure = one.scores >= CONFIDENT
        hits = one.found[0] >= 0
        right += [predicted.objects[row] for row in one.predictions[sure & hits]]
        false += [predicted.objects[row] for row in one.predictions[sure & ~hits & ~one.excused[0]]]
        missed += [truth.objects[row] for row in one.objects if row not in one.found[0, sure]]
    overlaps = overlaps_of(false, missed, truth.width, truth.height, boxes=boxes)
    explained: dict[int, int] = {}
    for row, column in zip(*(overlaps > 0.5).nonzero(), strict=True):
        if row not in explained and column not in explained.values() and false[row].label != missed[column].label:
            explained[row] = column
            confused.append((false[row], missed[column]))
    missed = [one for column, one in enumerate(missed) if column not in explained.values()]
    return Mistakes(right, missed, [one for row, one in enumerate(false) if row not in explained], confused)
