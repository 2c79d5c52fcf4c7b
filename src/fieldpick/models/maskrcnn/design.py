"""What a recipe may ask for, and what it gets where it says nothing."""

from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

from fieldpick.errors import InputError, choose
from fieldpick.models import Order
from fieldpick.options import Recipe


class Backbone(NamedTuple):
    architecture: str  # torchvision's name
    imagenet: str  # on huggingface.co; timm names a ResNet's tensors as torchvision does


BACKBONES = {
    "resnet18": Backbone("resnet18", "timm/resnet18.a1_in1k"),
    "resnet50": Backbone("resnet50", "timm/resnet50.a1_in1k"),
    "resnet101": Backbone("resnet101", "timm/resnet101.a1h_in1k"),
    "resnext50": Backbone("resnext50_32x4d", "timm/resnext50_32x4d.a1h_in1k"),
    "resnext101": Backbone("resnext101_32x8d", "timm/resnext101_32x8d.tv2_in1k"),
}
RATES = {"coco": 1e-4, "imagenet": 3e-4, "none": 5e-4}  # the more the weights know, the less they should move
_HAS_COCO = "resnet50"
_DROPOUT = 0.25
_SMALLEST, _CPU_SIZE, _CUDA_SIZE = 64, 512, 800


@dataclass(frozen=True)
class Design:
    task: str
    classes: list[str]
    backbone: str
    weights: str
    dropout: float
    size: int  # pixels along an image's shorter side


def check(recipe: Recipe) -> None:
    if recipe.backbone is not None:
        choose("backbone", recipe.backbone, BACKBONES)
    if recipe.weights is not None:
        choose("set of weights", recipe.weights, RATES)
    if recipe.weights == "coco" and recipe.backbone not in (None, _HAS_COCO):
        raise InputError(
            f"torchvision has no COCO weights for {recipe.backbone}. "
            f"Pass --weights imagenet, or --backbone {_HAS_COCO}."
        )


def design_for(order: Order) -> Design:
    """The recipe with its gaps filled, by the model before it if there is one."""
    recipe = order.recipe
    check(recipe)
    if order.before is None:
        backbone = recipe.backbone or _HAS_COCO
        weights = recipe.weights or ("coco" if backbone == _HAS_COCO else "imagenet")
        dropout, size = _DROPOUT, _default_size(order)
    else:
        before: Design = order.before.design
        if recipe.backbone not in (None, before.backbone):
            raise InputError(
                f"The model to start from has the backbone {before.backbone}, so its weights do not fit "
                f"{recipe.backbone}. Leave --backbone out."
            )
        # The first weights decide the kind of normalisation, so they stay with the line of models.
        backbone, weights, dropout, size = before.backbone, before.weights, before.dropout, before.size
    dropout = dropout if recipe.dropout is None else recipe.dropout
    return Design(order.task, list(order.classes), backbone, weights, dropout, recipe.size or size)


def _default_size(order: Order) -> int:
    """No more than the labelled images have: enlarging them costs time and adds no detail."""
    most = _CUDA_SIZE if order.hardware.device.type == "cuda" else _CPU_SIZE
    sides = [min(image.width, image.height) for image, _ in order.examples] or [most]
    return max(_SMALLEST, min(most, median_low(sides)))
