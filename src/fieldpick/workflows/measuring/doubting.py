"""The images whose ratios are least sure, as the next batch."""

from collections.abc import Sequence

from fieldpick.results import Batch
from fieldpick.store.batches import Item
from fieldpick.workflows import picking, splits
from fieldpick.workflows.adding import Options, add
from fieldpick.workflows.measuring import Wish
from fieldpick.workflows.measuring.scenes import Line
from fieldpick.workflows.measuring.sources import Sources
from fieldpick.workflows.workspace import Workspace


def send_doubtful(
    space: Workspace, sources: Sources, lines: Sequence[Line], wish: Wish, notes: list[str]
) -> Batch | None:
    """Those with nothing found come first, and then the widest intervals. Images new to the project are added."""
    photos = set(sources.inputs.images)
    lines = [line for line in lines if line.image in photos]
    with space.exclusive():
        if new := {line.image.path: None for line in lines if line.image.digest not in sources.known}:
            add(space, list(new), Options(labels=False, sampling=wish.sampling))
        splits.settle_for_picking(space, notes, look=True)
        free = {one.image.digest: one for one in space.store.images.all(split="pool", state="unlabelled")}
        items = list[Item]()
        for line in sorted(lines, key=lambda line: (line.cells.get("ratio") is not None, -line.doubt)):
            if len(items) < wish.doubtful and (entry := free.pop(line.image.digest, None)):
                ratio = line.cells.get("ratio")
                reason = (
                    f"its ratio of {ratio:.3f} is among the least sure" if ratio is not None else line.cells["reason"]
                )
                items.append(Item(entry.id, entry.image.name, line.doubt, str(reason), picking.blank(space, entry)))
        if not items:
            notes.append("No batch was written: each of these photos is labelled, out or held out already.")
            return None
        return picking.handed_out(space, picking.Request(len(items), "doubtful", wish.to), items, sources.opened, [])
