"""A simulation as one self-contained HTML file."""

from fieldpick.files import write_whole
from fieldpick.report.chart import Chart, Point
from fieldpick.report.pages import render
from fieldpick.results import Simulation


def write_simulation(result: Simulation, name: str) -> None:
    curves = result.curves
    charts = {
        "images": {name: [Point(one.labels, one.score, one.interval) for one in own] for name, own in curves.items()},
        "objects": {name: [Point(one.objects, one.score, one.interval) for one in own] for name, own in curves.items()},
        "rare": {name: [Point(one.labels, one.rare_objects, None) for one in own] for name, own in curves.items()},
    }
    recalls = {
        name: Chart(
            {
                f"{one.labels:,} labels": [Point(*pair, None) for pair in enumerate(one.precisions or ())]
                for one in drawn
            }
        )
        for name, own in curves.items()
        if (drawn := [one for one in own if one.precisions])
    }
    shown = {name: Chart(chart, logarithmic=True) for name, chart in charts.items()}
    write_whole(result.path, render("simulation.html", name=name, result=result, charts=shown, recalls=recalls))
