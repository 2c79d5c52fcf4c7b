"""Where a project stands. It reads the store alone, so it answers at once."""

from pathlib import Path

from fieldpick.results import Status
from fieldpick.store.batches import PAGE
from fieldpick.store.images import STATES
from fieldpick.workflows.advice import forecast
from fieldpick.workflows.workspace import BROUGHT, Workspace


def status(space: Workspace) -> Status:
    store = space.store
    splits: dict[str, dict[str, int]] = {}
    for (split, state), count in store.images.counts().items():
        splits.setdefault(split, dict.fromkeys(STATES, 0))[state] = count
    images = {state: sum(counts[state] for counts in splits.values()) for state in STATES}
    waiting = [one for one in store.batches.all() if one.waiting]
    batches = {str(space.batch_folder(one.id)): one.waiting for one in waiting if one.format != PAGE}
    last = store.rounds.last()
    score = (last and store.rounds.score(last.id, "val")) or {}
    untrained, outlook = store.has_new_labels(), forecast(store)
    if not splits:
        step = "add PATH", "Add a folder of images."
    elif batches and not images["out"]:
        step = "collect", f"First check the audited images in batches/{Path(next(iter(batches))).name}."
    elif batches:
        step = "next 20", f"First label the images in batches/{Path(next(iter(batches))).name}."
    elif store.drafts.authors() or (waiting and not (outlook and outlook.stop)):
        step = "label", "Images are waiting on the labelling page."
    elif outlook and outlook.stop and not untrained:
        step = "predict PATH --out DEST", "The model has about all that labels can give it."
    elif splits.get("pool", {}).get("unlabelled"):
        step = ("next 20", "There are new labels to learn from.") if untrained else ("pick 20", "Pick images to label.")
    elif untrained:
        step = "train", "There are new labels to learn from, and nothing left to pick."
    elif last:
        step = "predict PATH --out DEST", "The model has learnt from every label."
    else:
        step = "add PATH", "There is nothing to pick or to learn from yet."
    return Status(
        *(space.root, space.settings.task, images, store.labels.object_counts(), splits, batches),
        rounds=last.id if last else 0,
        ap=score.get("ap"),
        ap50=score.get("ap50"),
        miou=score.get("miou"),
        next=f"fieldpick {step[0]}",
        advice=step[1],
        leaks=store.fact("leaks") or [],
        brought=(store.fact(BROUGHT) or {}).get("source"),
        forecast=outlook,
    )
