"""`spaced`: images at even steps through the order in which they were taken."""

import numpy as np

from fieldpick.picking import Evidence, Pick


def pick(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    """Each pick is the furthest from all before it, so any first few are evenly spread too."""
    places, known = evidence.places, evidence.known_places
    assert places is not None and known is not None
    length = len(places) + len(known)

    def apart(place: float) -> np.ndarray:
        return np.minimum(abs(places - place), length - abs(places - place))  # on a ring, which favours neither end

    gaps, ties, picks = np.full(len(places), float(length)), rng.random(len(places)) / 2, []
    for place in known:
        gaps = np.minimum(gaps, apart(place))
    for _ in range(min(count, len(places))):
        image = int((gaps + ties).argmax())
        picks.append(Pick(image, gaps[image] / length, f"evenly spaced: number {places[image] + 1:,} of {length:,}"))
        gaps = np.minimum(gaps, apart(places[image]))
    return picks
