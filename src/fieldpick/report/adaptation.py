"""The page of an adaptation: how far the new field is, before and after, and what needs a look."""

from fieldpick.images.ahead import ahead
from fieldpick.images.drawing import Mark
from fieldpick.labels import CONFIDENT
from fieldpick.report.cards import Card, drawn
from fieldpick.report.pages import render
from fieldpick.workflows.adapting.adapting import Findings
from fieldpick.workflows.adapting.negatives import Alarm

_PINK = (255, 64, 129)


def adaptation_page(findings: Findings, name: str) -> str:
    def suspect(alarm: Alarm) -> Card:
        marks = [
            Mark(one, _PINK, f"{one.label} {one.score:.2f}") for one in alarm.objects if (one.score or 0) >= CONFIDENT
        ]
        state = "not learnt from" if alarm.withheld else "labelled as empty"
        return Card(alarm.entry.image.name, f"certainty {alarm.score:.2f}", drawn(alarm.entry.image, marks, 560), state)

    strangest = ahead(
        lambda pair: Card(pair[1].image.name, f"distance {pair[0]:.1f}", drawn(pair[1].image, [], 320)),
        findings.strangest,
    )
    cards = {"strangest": list(strangest), "suspects": list(ahead(suspect, findings.suspects))}
    return render("adaptation.html", name=name, result=findings.result, metric=findings.metric, **cards)
