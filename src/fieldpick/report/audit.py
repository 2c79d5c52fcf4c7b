"""An audit's suspects as pictures."""

from collections.abc import Sequence
from pathlib import Path

from fieldpick.files import write_whole
from fieldpick.images.ahead import ahead
from fieldpick.images.drawing import Mark
from fieldpick.report.cards import MOST_PICTURES, Card, drawn
from fieldpick.report.pages import render
from fieldpick.workflows.auditing import Suspect

_KEY = {"labelled": (255, 255, 255), "in doubt": (255, 64, 129)}


def write_audit(suspects: Sequence[Suspect], path: Path, name: str) -> None:
    def card(row: int) -> Card:
        image, labels, doubt = suspects[row]
        marks = [Mark(one, _KEY["labelled"], one.label) for one in labels.targets]
        marks += [Mark(doubt.where, _KEY["in doubt"])] if doubt.where else []
        pictures = drawn(image, marks, 420) if row < MOST_PICTURES else []
        return Card(image.name, doubt.reason, pictures, f"doubt {doubt.score:.2f} of 1")

    write_whole(path, render("audit.html", name=name, key=_KEY, suspects=list(ahead(card, range(len(suspects))))))
