"""What a model says about one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fieldpick.labels.raster import Cutout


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
