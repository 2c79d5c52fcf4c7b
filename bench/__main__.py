"""`python -m bench NAME` runs one benchmark, and ends with a line of JSON."""

import json
import os
import shutil
from pathlib import Path

import click

from bench import (
    bald,
    cluster,
    formats,
    gpu,
    label,
    loop,
    maskal,
    people,
    rounds,
    saving,
    scale,
    seasons,
    selection,
    tasks,
    traits,
)
from bench.running import Run, machine

BENCHMARKS = {
    "loop": loop.PARTS,
    "formats": formats.PARTS,
    "tasks": tasks.PARTS,
    "saving": saving.PARTS,
    "first-look": rounds.FIRST_LOOK,
    "rescore": rounds.RESCORE,
    "maskal": maskal.PARTS,
    "bald": bald.PARTS,
    "select": selection.PARTS,
    "gpu": gpu.PARTS,
    "scale": scale.PARTS,
    "commands": scale.COMMANDS,
    "ray": cluster.PARTS,
    "label": label.PARTS,
    "traits": traits.PARTS,
    "adapt": {"people": people.regimes, "soy": seasons.soy},
}
_DRAW_THEIR_DATA = {"formats", "gpu"}


@click.command()
@click.argument("name", type=click.Choice(list(BENCHMARKS)))
@click.option("--quick", is_flag=True, help="Fewer images and less training, in a few minutes.")
@click.option("--only", multiple=True, help="Run just this part.")
@click.option("--fresh", is_flag=True, help="Drop the finished parts of a run that was stopped.")
def main(name: str, quick: bool, only: tuple[str, ...], fresh: bool) -> None:
    """Run a benchmark. Real data is read from FIELDPICK_DATA. A run that was stopped carries on."""
    data = Path(os.environ.get("FIELDPICK_DATA", Path(__file__).parents[2] / "shared")).resolve() / "data"
    parts = {part: measure for part, measure in BENCHMARKS[name].items() if part in only or not only}
    if not parts:
        raise click.UsageError(f"The parts are: {', '.join(BENCHMARKS[name])}.")
    if name not in _DRAW_THEIR_DATA and not data.is_dir():
        raise click.UsageError(f"It needs {data}. Set FIELDPICK_DATA.")
    folder = Path(__file__).parent / "runs" / f"{name}{'-quick' * quick}"
    if fresh or (folder / "result.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
    result = {"benchmark": name, "quick": quick, "machine": machine()}
    for part, measure in parts.items():
        kept = folder / f"{part}.json"
        if not kept.exists():
            shutil.rmtree(folder / part, ignore_errors=True)  # half a part would bend its times
            run = Run(folder / part, data, quick)
            kept.write_text(json.dumps({**measure(run), "peak_gb": round(run.peak_gb, 2)}))
        result[part] = json.loads(kept.read_text())
        click.echo(f"{part}: {result[part]}", err=True)
    result["peak_gb"] = max(result[part]["peak_gb"] for part in parts)
    if ratios := [result[part]["ratio"] for part in parts if "ratio" in result[part]]:
        result["ratio"] = min(ratios)
    (folder / "result.json").write_text(json.dumps(result))
    click.echo(json.dumps(result))


main()
