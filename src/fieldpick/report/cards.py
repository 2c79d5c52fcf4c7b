"""A picture with its caption."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fieldpick.errors import ImageError
from fieldpick.images import ImageRef
from fieldpick.images.drawing import Mark, picture

MOST_PICTURES = 240  # on a page; further images are listed by name


@dataclass(frozen=True)
class Card:
    name: str
    text: str
    pictures: list[str]  # base64 JPEG, side by side
    state: str = ""


def drawn(image: ImageRef, marks: Sequence[Mark], side: int, heat: np.ndarray | None = None) -> list[str]:
    try:
        return [base64.b64encode(picture(image, marks, side, heat)).decode()]
    except ImageError:  # a report on a project whose images are on another disk still has its numbers
        return []
