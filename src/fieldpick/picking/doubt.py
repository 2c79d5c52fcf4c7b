"""How unsure a model is of an object's class."""

import numpy as np


def class_entropy(class_scores: np.ndarray) -> np.ndarray:
    """(N,) from 0 to 1: entropy over its largest value. With one class, the other choice is background."""
    if class_scores.shape[1] == 1:
        class_scores = np.hstack([class_scores, 1 - class_scores])
    shares = class_scores / np.maximum(class_scores.sum(1, keepdims=True), 1e-12)
    return -(shares * np.log(np.maximum(shares, 1e-12))).sum(1) / np.log(shares.shape[1])
