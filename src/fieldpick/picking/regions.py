"""A class map's patches as candidates, so that `auto` weighs a seedling as much as all the soil around it."""

import cv2
import numpy as np

from fieldpick.labels.detections import Detections
from fieldpick.picking.doubt import entropy

_REGIONS = 6
_FAINTEST = 1e-4


def regions(chances: np.ndarray, features: np.ndarray) -> Detections:
    """The patches that hold the most doubt, of as many classes as can be. There is always one.

    `chances` is (pixel classes, h, w) and `features` (rows, columns, D), over the same window. Boxes are on that grid.
    """
    winners, doubt, patches = chances.argmax(0), entropy(chances, 0) + 1e-3, []
    kinds = np.unique(winners).tolist()
    for kind in kinds[1:] if kinds[0] == 0 and len(kinds) > 1 else kinds:  # background only where there is no other
        count, numbers = cv2.connectedComponents((winners == kind).view(np.uint8))
        held = np.bincount(numbers.ravel(), doubt.ravel(), count)[1:]
        order = np.argsort(-held)[:_REGIONS].tolist()
        patches += [(rank, -held[row], kind, numbers == row + 1) for rank, row in enumerate(order)]
    for kind in range(1, len(chances)):  # a class with few labels may win nowhere, yet show where it is likeliest
        if kind not in kinds and (peak := chances[kind].max()) > _FAINTEST:
            numbers = cv2.connectedComponents((chances[kind] > peak / 2).view(np.uint8))[1]
            patches.append((0, -peak, kind, numbers == numbers.flat[chances[kind].argmax()]))
    patches = sorted(patches, key=lambda patch: patch[:2])[:_REGIONS]
    labels, masks = np.array([patch[2] for patch in patches]), [patch[3] for patch in patches]
    class_scores = np.array([chances[:, mask].mean(1) for mask in masks])
    shares = np.array(
        [cv2.resize(mask.astype(np.float32), features.shape[1::-1], interpolation=cv2.INTER_AREA) for mask in masks]
    ).reshape(len(masks), -1)
    embeddings = shares @ features.reshape(shares.shape[1], -1) / np.maximum(shares.sum(1, keepdims=True), 1e-6)
    boxes = np.array([cv2.boundingRect(mask.view(np.uint8)) for mask in masks], np.float32)
    boxes[:, 2:] += boxes[:, :2]
    return Detections(boxes, labels, class_scores[np.arange(len(labels)), labels], class_scores, None, embeddings)
