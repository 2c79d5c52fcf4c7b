"""The page beside a table of traits."""

import math
from dataclasses import dataclass

from fieldpick.images import ImageRef
from fieldpick.images.ahead import ahead
from fieldpick.images.drawing import Mark, class_colour
from fieldpick.report.cards import Card, drawn
from fieldpick.report.pages import render
from fieldpick.workflows.measuring.checking import NOT_TWO
from fieldpick.workflows.measuring.measuring import Findings
from fieldpick.workflows.measuring.scenes import Line

_MOST_PLOTS = 8


@dataclass(frozen=True)
class Scatter:
    points: list[tuple[float, float]]  # predicted and true

    @property
    def top(self) -> float:
        """Four round steps."""
        quarter = max(map(max, self.points)) / 4 or 0.25
        unit = 10 ** math.floor(math.log10(quarter))
        return 4 * next(unit * factor for factor in (1, 1.5, 2, 2.5, 5, 10) if unit * factor >= quarter)


def traits_page(findings: Findings, name: str) -> str:
    def card(shown: tuple[Line, ImageRef, list[Mark]]) -> Card:
        line, image, marks = shown
        return Card(image.name, "" if image.piece and "plot" in line.cells else _said(line), drawn(image, marks, 520))

    plots = {trait: Scatter(points) for trait, points in list(findings.points.items())[:_MOST_PLOTS]}
    sides, cards = ("left", "equal", "right", NOT_TWO), list(ahead(card, findings.shown))
    key = {label: class_colour(index) for label, index in findings.key.items()}
    return render(
        "traits.html",
        name=name,
        source=findings.source,
        key=key,
        result=findings.result,
        plots=plots,
        sides=sides,
        shown=cards,
    )


def _said(line: Line) -> str:
    cells = line.cells
    words = [f"{name} {cells[name]:.1%}" for name in ("ratio", "cover") if cells.get(name) is not None]
    words += [f"({cells['ratio_low']:.1%} to {cells['ratio_high']:.1%})"] if cells.get("ratio_low") is not None else []
    words += [f"· {name}: {cells[name]}" for name in ("count", "wholes", "more") if cells.get(name) is not None]
    return str(cells.get("reason") or " ".join(words).removeprefix("· "))
