"""Settings of one training or one pick. Those left out take the model's own, or the paper's."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from fieldpick.errors import InputError, choose

MOST_PASSES = 200


@dataclass(frozen=True)
class Recipe:
    """How a model is built. Later rounds keep what an earlier one was given."""

    backbone: str | None = None
    weights: str | None = None  # what the backbone starts from
    dropout: float | None = None
    size: int | None = None  # pixels along the shorter side of an image, as the model sees it

    def __post_init__(self) -> None:
        _require(self.dropout is None or 0 <= self.dropout < 1, "The dropout", self.dropout, "from 0 to under 1")
        _require(self.size is None or 64 <= self.size <= 4096, "The size", self.size, "from 64 to 4096 pixels")

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Uncertainty:
    """How `maskal`, `bald`, `powerbald` and `entropy` score an image."""

    passes: int = 20
    combine: str = "average"  # over an image's objects; with "minimum", the least certain one counts
    term_weights: tuple[float, ...] = (1, 1, 1)  # powers on the semantic, spatial and occurrence certainties
    confidence: float | None = None  # the lowest score of a detection in a pass
    nms: float | None = None  # the IoU over which a pass's boxes of one class repeat each other
    top_pixels: float = 1.0  # the share of an image's pixels that count, the most uncertain first
    temperature: float = 1.0  # powerbald draws by its score to the power 1 / temperature

    def __post_init__(self) -> None:
        choose("way to combine", self.combine, dict.fromkeys(("average", "minimum")))
        weights = self.term_weights
        _require(2 <= self.passes <= MOST_PASSES, "The number of passes", self.passes, f"from 2 to {MOST_PASSES}")
        _require(
            len(weights) == 3 and all(0 <= one < math.inf for one in weights) and any(weights),
            *(
                "The list of term weights",
                ",".join(f"{one:g}" for one in weights),
                "three numbers from 0 up, not all 0",
            ),
        )
        _require(
            self.confidence is None or 0 < self.confidence < 1, "The confidence", self.confidence, "within 0 and 1"
        )
        _require(self.nms is None or 0 <= self.nms <= 1, "The IoU for NMS", self.nms, "from 0 to 1")
        _require(0 < self.top_pixels <= 1, "The share of pixels", self.top_pixels, "over 0 and at most 1")
        _require(0 < self.temperature < math.inf, "The temperature", self.temperature, "over 0")


def _require(holds: bool, name: str, value: object, rule: str) -> None:
    if not holds:
        raise InputError(f"{name} is {value}; it must be {rule}.")
