"""What a model says about one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fieldpick.labels.raster import Cutout, box_iou

_SAME_OBJECT = 0.7  # IoU


@dataclass(frozen=True, eq=False)
class Detections:
    """The N objects that a model proposes, likeliest first."""

    boxes: np.ndarray  # (N, 4) float32 pixels: left, top, right, bottom
    labels: np.ndarray  # (N,) int64 index into the model's classes
    scores: np.ndarray  # (N,) float32, 0 to 1
    class_scores: np.ndarray  # (N, classes) float32, 0 to 1 each; they need not add up to 1
    masks: tuple[Cutout, ...] | None = None
    embeddings: np.ndarray | None = None  # (N, D) the frozen encoder's features, pooled over each box

    def __post_init__(self) -> None:
        count = len(self.labels)
        others = [self.scores, self.class_scores, self.masks, self.embeddings]
        if self.boxes.shape != (count, 4) or any(len(one) != count for one in others if one is not None):
            raise ValueError(f"every field needs one entry for each of the {count} objects")

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        """All the objects of one or more, without masks."""
        names = "boxes", "labels", "scores", "class_scores", "embeddings"
        fields: dict[str, Any] = {name: np.concatenate([getattr(one, name) for one in several]) for name in names}
        return cls(**fields)

    def regrouped(self, places: np.ndarray, count: int) -> tuple[Self, np.ndarray]:
        """With class k as class `places[k]` of `count`, and which objects to keep.

        One whose place is -1 goes. So does a repeat: a model may have called one object both car and truck.
        """
        scores = np.stack([self.class_scores[:, places == place].max(1, initial=0) for place in range(count)], 1)
        labels = places[self.labels]
        kept = labels >= 0
        merged = np.flatnonzero(kept & (np.bincount(places + 1)[labels + 1] > 1))
        merged = merged[np.argsort(-self.scores[merged], kind="stable")]
        own, joint = self.labels[merged], labels[merged]
        repeats = (box_iou(self.boxes[merged], self.boxes[merged]) > _SAME_OBJECT) & (joint[:, None] == joint)
        for row, later in enumerate(np.triu(repeats & (own[:, None] != own))):
            kept[merged[later]] &= ~kept[merged[row]]
        return replace(self, labels=labels, class_scores=scores), kept

    def where(self, keep: np.ndarray) -> Self:
        """The objects chosen by a boolean mask or by indices."""
        rows = np.arange(len(self))[keep]
        return type(self)(
            self.boxes[rows],
            self.labels[rows],
            self.scores[rows],
            self.class_scores[rows],
            None if self.masks is None else tuple(self.masks[row] for row in rows),
            None if self.embeddings is None else self.embeddings[rows],
        )
