"""The `maskrcnn` model by name. torchvision is slow to import, so that waits until one is wanted."""

from typing import Any

from fieldpick.hardware import Hardware
from fieldpick.models import Kind, Order, Trainable
from fieldpick.models.maskrcnn.design import check


def _create(order: Order) -> Trainable:
    from fieldpick.models.maskrcnn.model import MaskRcnnModel

    return MaskRcnnModel.create(order)


def _restore(description: dict[str, Any], hardware: Hardware) -> Trainable:
    from fieldpick.models.maskrcnn.model import MaskRcnnModel

    return MaskRcnnModel.restore(description, hardware)


KIND = Kind(_create, _restore, ("instance", "boxes"), takes=("backbone", "weights", "dropout", "size"), check=check)
