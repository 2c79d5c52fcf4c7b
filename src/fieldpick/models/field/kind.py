"""The `field` model is one of two, by the task. `lite` is its box head alone."""

from functools import partial
from typing import Any

from fieldpick.hardware import Hardware
from fieldpick.models import Kind, Order, Trainable
from fieldpick.models.field import model, pixel_model


def _create(order: Order) -> Trainable:
    return (pixel_model.FieldPixelModel if order.task == "semantic" else model.FieldModel).create(order)


def _restore(description: dict[str, Any], hardware: Hardware) -> Trainable:
    if description.get("task") == "semantic":
        return pixel_model.FieldPixelModel(pixel_model.Design(**description), hardware)
    return model.FieldModel(model.Design(**description), hardware)


LITE = Kind(partial(model.FieldModel.create, lite=True), _restore, ("boxes",), encoded=True, takes=("dropout",))
KIND = Kind(_create, _restore, ("instance", "boxes", "semantic"), encoded=True, takes=("dropout",))
