"""A simulation from its plan to its findings."""

from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.files import write_whole
from fieldpick.results import Simulation
from fieldpick.workflows.simulation.findings import findings, table
from fieldpick.workflows.simulation.plan import Plan
from fieldpick.workflows.simulation.running import field_for, play
from fieldpick.workflows.workspace import Workspace

_MARK = ".fieldpick-simulation"


def simulate(space: Workspace, plan: Plan, folder: Path, jobs: int | None) -> Simulation:
    """Writes the CSV, and leaves the report to the caller. The project's labels and models stay as they are."""
    if folder.exists() and not (folder / _MARK).exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists, and is not an earlier simulation's. Name another folder with --out.")
    notes: list[str] = []
    with space.exclusive():
        field = field_for(space, plan, notes)
    write_whole(folder / _MARK, "")
    points = play(space, field, plan, folder / "runs", jobs)
    result = findings(points, field, plan, folder, notes)
    write_whole(result.csv, table(points, plan, field.classes))
    return result
