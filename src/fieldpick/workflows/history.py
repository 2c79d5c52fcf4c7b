"""The project's models. The latest is the one in use, and none is ever overwritten."""

import json
from pathlib import Path
from typing import Any

from fieldpick.errors import InputError
from fieldpick.results import Kept, headline
from fieldpick.workflows.workspace import BROUGHT, Workspace


def history(space: Workspace) -> list[Kept]:
    rounds = space.store.rounds
    scores = {one.id: headline(score) for one in rounds.all() if (score := rounds.score(one.id, "val"))}
    kept = []
    for one in rounds.all():
        notes = _notes(file := space.model_file(one.id))
        about = file, notes.get("origin", "trained"), notes.get("threshold")
        kept.append(Kept(one.id, one.created, one.model, one.images, scores.get(one.id), *about))
    return kept


def _notes(file: Path) -> dict[str, Any]:
    """Without PyTorch. A file that is gone is still listed."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(file, "numpy") as opened:
            return json.loads(opened.metadata()["fieldpick"])["notes"]
    except OSError, SafetensorError:
        return {"origin": "its file is missing or damaged"}


def restore(space: Workspace, which: str | int | Path) -> Kept:
    """`which` is a model's number, or its file."""
    rounds = {str(one.id): space.model_file(one.id) for one in space.store.rounds.all()}
    file = rounds.get(str(which).lstrip("0"), Path(str(which)).expanduser())
    if not file.is_file():
        raise InputError(f"{which}: neither a model's number nor a file. `fieldpick restore` lists the models.")
    return put_in_use(space, file.resolve(), origin=f"a copy of {which}")


def put_in_use(space: Workspace, file: Path, lesson: str | None = None, **notes: Any) -> Kept:
    """A copy becomes the latest round. With no `lesson`, only labels that come later train it again."""
    from fieldpick.models.registry import save_model
    from fieldpick.workflows.trained import stored_model

    store, stored = space.store, stored_model(space, file)
    id, learnt = len(store.rounds.all()) + 1, set(stored.notes["learnt"])
    save_model(space.model_file(id), stored.kind, stored.model, stored.notes | notes)
    counts = store.labels.counts("pool")
    objects = sum(counts[one.id].total() for one in store.images.all(ids=counts) if one.image.digest in learnt)
    with store.atomic():
        store.rounds.add(id, stored.kind, lesson or store.labels.signature("pool"), len(learnt), objects, 0)
        store.set_fact(BROUGHT, None)
    space.lent = None
    return history(space)[-1]
