"""`stability`: how many passes it takes for an image's uncertainty to settle."""

from dataclasses import replace

import numpy as np

from fieldpick.errors import InputError
from fieldpick.options import Uncertainty
from fieldpick.picking import Measure
from fieldpick.results import Stability, Wobble
from fieldpick.workflows.doubting import check_passes, doubts
from fieldpick.workflows.evidence import looks_at
from fieldpick.workflows.opening import open_model
from fieldpick.workflows.workspace import Workspace

_COUNTS, _REFERENCE = (2, 3, 5, 10, 20, 40), 100
_FEW = 10
_SETTLED = 0.95  # rank correlation: the order is all that picking uses


def stability(space: Workspace, count: int, model: object, settings: Uncertainty, seed: int) -> Stability:
    """Each number of passes has dropout of its own, so none shares its luck with the reference."""
    opened, notes = open_model(space, model), list[str]()
    measure: Measure = "information" if space.settings.task == "semantic" else "certainty"
    check_passes(opened.model, opened.name, measure)
    entries = space.store.images.all(split="pool", state="unlabelled") or space.store.images.all(split="val")
    drawn = np.random.default_rng(seed).permutation(len(entries))[:count]
    looks = [looks_at(space, opened.model, one.image) for one in space.present([entries[row] for row in drawn], notes)]
    rows = []
    with space.progress.task("Passes", len(looks) * (sum(_COUNTS) + _REFERENCE)) as reach:
        for passes in (*_COUNTS, _REFERENCE):
            own = replace(settings, passes=passes)
            rows.append(list(doubts(opened.model, looks, space.reader, measure, own, hash((seed, passes)))))
            reach(len(looks) * sum((*_COUNTS, _REFERENCE)[: len(rows)]))
    table = np.array(rows)
    table = table[:, ~np.isnan(table).any(0)]
    if table.shape[1] < 3:
        raise InputError(
            "The model finds objects in fewer than 3 of these unlabelled or val images. Train it more, or add images."
        )
    if table.shape[1] < len(looks):
        notes.append(f"In {len(looks) - table.shape[1]:,} more images the model finds nothing, so they were left out.")
    if table.shape[1] < _FEW:
        notes.append(f"Under {_FEW} images keep their order easily. Check more with --images.")
    agreement = np.asarray(np.corrcoef(table.argsort(1).argsort(1)))[-1]
    wobbles = {
        passes: Wobble(round(float(np.abs(row - table[-1]).mean()), 6), round(float(alike), 3))
        for passes, row, alike in zip(_COUNTS, table, agreement, strict=False)
    }
    unsettled = max((passes for passes, one in wobbles.items() if one.agreement < _SETTLED), default=0)
    enough = next((passes for passes in _COUNTS if passes > unsettled), None)
    name = "BALD score" if measure == "information" else "certainty"
    return Stability(name, table.shape[1], _REFERENCE, wobbles, enough, notes)
