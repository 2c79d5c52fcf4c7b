"""Which model picks and pre-labels: the one that the user brought, until the project's own does better."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.metrics.summary import FEWEST_OBJECTS
from fieldpick.models.registry import MODELS
from fieldpick.results import headline
from fieldpick.workflows.doubting import check_passes
from fieldpick.workflows.evaluating import evaluate
from fieldpick.workflows.opening import Opened, open_model
from fieldpick.workflows.recordings import from_store
from fieldpick.workflows.starting import fitting_kind
from fieldpick.workflows.workspace import BEATEN, BROUGHT, Workspace

_ADDED = "the added predictions"


def is_kind(source: object) -> bool:
    return isinstance(source, str) and source in MODELS


def adopt(space: Workspace, source: object, rename: Mapping[str, str], needs: str) -> Opened | None:
    """The user's model: `source`, which is remembered, or else the one named earlier. A kind ends its use."""
    if is_kind(source):
        fitting_kind(space.settings.task, str(source))
        _forget(space)
        return None
    if source is None:
        return _remembered(space, needs)
    opened = _fit_for(needs, open_model(space, source, rename))
    if isinstance(source, str | Path):
        path, space.lent = Path(source).expanduser(), None
        space.store.set_fact(
            BROUGHT, {"source": str(path.resolve() if path.exists() else source), "rename": {**rename}}
        )
    else:
        _forget(space)
        space.lent = source, rename
    return opened


def guide(
    space: Workspace, needs: str, notes: list[str], source: object, brought: Opened | None, insist: bool
) -> Opened | None:
    """`brought` is what `adopt` gave for `source`. With `insist` it is used even if it is the worse one."""
    own = (
        open_model(space, source if is_kind(source) else None)
        if space.store.rounds.last() and not (brought and insist)
        else None
    )
    if own and brought and _beats(space, own, brought, notes):
        _forget(space)
    elif brought:
        notes += [f"Picked and pre-labelled with {brought.name}.", *brought.notes]
        return brought
    elif own and (added := _added(space, "val", "labelled")) and _beats(space, own, added, notes):
        space.store.set_fact(BEATEN, max(space.store.labels.predicted().values()))
    elif not own and needs in ("candidates", "entropy") and (added := _added(space, "pool", "unlabelled")):
        notes.append(f"Picked with {_ADDED}.")
        return added
    return own


def _forget(space: Workspace) -> None:
    space.lent = None
    space.store.set_fact(BROUGHT, None)


def _fit_for(needs: str, opened: Opened) -> Opened:
    check_passes(opened.model, opened.name, needs)
    return opened


def _remembered(space: Workspace, needs: str) -> Opened | None:
    fact = space.store.fact(BROUGHT)
    named = space.lent or (fact and (fact["source"], fact["rename"]))
    try:
        return _fit_for(needs, open_model(space, *named)) if named else None
    except InputError as error:
        raise InputError(f"{error} It was named in an earlier command; `--model field` forgets it.") from error


def _added(space: Workspace, split: str, state: str) -> Opened | None:
    """The predictions that came with `add`, as a model, if they cover most of these images."""
    covered = space.store.labels.predicted(space.store.fact(BEATEN) or 0)
    entries = space.store.images.all(split=split, state=state) if covered else []
    if 2 * sum(entry.id in covered for entry in entries) > len(entries):
        with suppress(InputError):  # they do not fit the task, so they are only pre-labels
            return Opened(from_store(space), _ADDED)
    return None


def _beats(space: Workspace, own: Opened, other: Opened, notes: list[str]) -> bool:
    store, truth = space.store, space.store.labels.signature("val")
    if sum(store.labels.object_counts("val").values()) < FEWEST_OBJECTS:
        notes.append(f"There are too few val labels yet to tell whether the project's model beats {other.name}.")
        return False
    last = store.rounds.last(own.stored.kind if own.stored else None)
    try:
        known = last and store.rounds.score(last.id, "val", truth)
        ours, theirs = headline(known) if known else evaluate(space, "val", own).score, evaluate(space, "val", other)
    except InputError as error:
        notes.append(f"The project's model could not be compared with {other.name}. {error}")
        return False
    verdict = "The project's model takes over" if ours > theirs.score else f"{other.name} stays in use"
    notes.append(
        f"On val, the project's model has {theirs.metric} {ours:.1f} and {other.name} {theirs.score:.1f}. {verdict}."
    )
    return ours > theirs.score
