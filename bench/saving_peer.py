"""scikit-activeml's strategies, on the whole-image embeddings that fieldpick's get."""

import numpy as np
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import CoreSet, Falcun
from sklearn.linear_model import LogisticRegression

from fieldpick.picking import Evidence, Pick, Strategy
from fieldpick.picking.coverage import directions


def coreset(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    return _picks(CoreSet(random_state=int(rng.integers(2**31))).query(*_table(evidence), batch_size=count))


def falcun(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    """It needs a classifier, so its first batch is the other's."""
    points, classes = _table(evidence)
    if len(np.unique(classes[evidence.count :])) < 2:
        return coreset(evidence, count, rng)
    classifier = SklearnClassifier(LogisticRegression(C=100, max_iter=500))
    rows = Falcun(random_state=int(rng.integers(2**31))).query(points, classes, classifier, batch_size=count)
    return _picks(rows)


def _table(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The pool, then the labelled images. An image's class is the rarest that it holds."""
    embeddings, holds = np.concatenate([evidence.embeddings, evidence.known_images]), evidence.known_counts > 0
    known = np.where(holds.any(1), (holds / np.maximum(holds.sum(0), 1)).argmax(1), -1)
    return directions(embeddings, embeddings.mean(0)).astype(float), np.append(np.full(evidence.count, np.nan), known)


def _picks(rows: np.ndarray) -> list[Pick]:
    return [Pick(int(row), 0.0, "scikit-activeml") for row in rows]


PEERS = {"coreset": Strategy(coreset, "embeddings"), "falcun": Strategy(falcun, "embeddings")}
