"""Where the labelling stands."""

from dataclasses import dataclass

from fieldpick.results import METRICS, Forecast, Interval, headline
from fieldpick.workflows.status import status
from fieldpick.workflows.workspace import Workspace


@dataclass(frozen=True)
class Step:
    labels: int  # images that the model learnt from
    score: float  # on the val labels that there were when it was last scored
    interval: Interval | None


@dataclass(frozen=True)
class Overview:
    images: dict[str, int]  # by state
    objects: dict[str, int]  # by class
    metric: str
    curve: list[Step]
    rounds: int
    worked_on: int  # images, on the page
    seconds: float  # spent on them
    forecast: Forecast | None


def overview(space: Workspace) -> Overview:
    store, now, steps = space.store, status(space), {}
    for one in store.rounds.all():
        if score := store.rounds.score(one.id, "val"):
            steps[one.images] = Step(one.images, headline(score), score["interval"])
    curve = [steps[size] for size in sorted(steps)]
    return Overview(now.images, now.objects, METRICS[now.task], curve, now.rounds, *store.drafts.effort(), now.forecast)
