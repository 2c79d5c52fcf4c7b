"""Which model picks and pre-labels: the one that the user brought, until the project's own does better."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.metrics.summary import FEWEST_OBJECTS
from fieldpick.models.registry import MODELS
from fieldpick.results import headline
from fieldpick.workflows import evaluating
from fieldpick.workflows.doubting import check_passes
from fieldpick.workflows.opening import Opened, open_model
from fieldpick.workflows.recordings import from_store
from fieldpick.workflows.workspace import BROUGHT, Workspace


def adopt(space: Workspace, source: object, rename: Mapping[str, str], needs: str) -> Opened | None:
    """Remember the model that the user has just named. A kind of fieldpick's own ends the use of any other."""
    named, store = isinstance(source, str | Path), space.store
    if named and source in MODELS:
        space.lent = None
        store.set_fact(BROUGHT, {"retired": True})
        return None
    opened, path = open_model(space, source, rename), Path(str(source)).expanduser()
    check_passes(opened.model, opened.name, needs)
    space.lent = None if named else (source, rename)
    kept = str(path.resolve()) if named and path.exists() else str(source)
    store.set_fact(BROUGHT, {"source": kept, "rename": dict(rename)} if named else {})
    return opened


def guide(space: Workspace, needs: str, notes: list[str], kind: object, brought: Opened | None) -> Opened | None:
    """`brought` is what `adopt` gave, if the model was named in this very command."""
    last, brought = space.store.rounds.last(str(kind) if kind else None), brought or _remembered(space, needs)
    if brought and last and _beaten(space, brought, last.id, notes):
        space.lent, brought = None, None
        space.store.set_fact(BROUGHT, {"retired": True})
    if brought:
        check_passes(brought.model, brought.name, needs)
        notes += [f"Picked and pre-labelled with {brought.name}.", *brought.notes]
    return brought or (open_model(space, last.model) if last else None)


def _remembered(space: Workspace, needs: str) -> Opened | None:
    fact = space.store.fact(BROUGHT) or {}
    if space.lent:
        return open_model(space, *space.lent)
    if fact.get("added"):
        with suppress(InputError):  # they were undone, or do not fit the task or the strategy: only pre-labels, then
            added = Opened(from_store(space), "the added predictions")
            check_passes(added.model, added.name, needs)
            return added
    try:
        return open_model(space, fact["source"], fact["rename"]) if "source" in fact else None
    except InputError as error:
        raise InputError(f"{error} It was named in an earlier command; `--model field` forgets it.") from error


def _beaten(space: Workspace, brought: Opened, round_id: int, notes: list[str]) -> bool:
    store, truth = space.store, space.store.labels.signature("val")
    if sum(store.labels.object_counts("val").values()) < FEWEST_OBJECTS:
        notes.append(f"There are too few val labels yet to tell whether the project's model beats {brought.name}.")
        return False
    if not store.rounds.score(round_id, "val", truth):
        evaluating.evaluate(space, "val", open_model(space, space.model_file(round_id)))
    ours, theirs = (
        headline(store.rounds.score(round_id, "val", truth) or {}),
        evaluating.evaluate(space, "val", brought),
    )
    verdict = "so it takes over" if ours > theirs.score else "so it waits"
    notes.append(
        f"On val, the project's model has {theirs.metric} {ours:.1f} and {brought.name} {theirs.score:.1f}, {verdict}."
    )
    return ours > theirs.score
