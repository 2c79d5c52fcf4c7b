"""The commands. An option has the name of the API's argument, so each command is one call and its wording."""

import sys
from pathlib import Path
from typing import Any

import click
from click import argument, option, pass_obj

from fieldpick.cli import wording
from fieldpick.cli.terminal import Call, TerminalProgress
from fieldpick.labels import CONFIDENT
from fieldpick.project import Project


def _pairs(_context: click.Context, _option: click.Parameter, mappings: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in mapping for mapping in mappings):
        raise click.BadParameter("write it as NAME=CLASS.")
    return {name.strip(): meaning.strip() for name, meaning in (mapping.split("=", 1) for mapping in mappings)}


_count = argument("count", metavar="N", type=int)
_paths = argument("paths", metavar="PATH...", nargs=-1, required=True)
_strategy = option("--strategy", default="auto", show_default=True, help="auto, random or maskal.")
_tool = option("--to", default="labelme", help="The labelling tool: labelme.")
_seed = option("--seed", default=0, help="Seeds the random choices.")
_minutes = option("--minutes", type=float, help="Time to train. Default: up to five, by the number of labels.")
_model_file = option("--model", metavar="FILE", help="A model file. Default: the latest.")
_encoder = option("--encoder", help="DINOv2 weights: a name on huggingface.co, or a folder.")
_unchanged = option("--accept-unchanged", is_flag=True, help="Take untouched images as right, and blank ones as empty.")
_new_classes = option("--new-class", "new_classes", metavar="NAME", multiple=True, help="Make NAME a class.")
_rename = option("--map", "rename", metavar="NAME=CLASS", multiple=True, callback=_pairs, help="Read NAME as CLASS.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@option("-C", "folder", metavar="DIR", help="The project. Default: the one around the working folder.")
@option("--json", is_flag=True, expose_value=False, help="Print one JSON object. It may stand anywhere on the line.")
@click.version_option(package_name="fieldpick")
@pass_obj
def app(call: Call, folder: str | None) -> None:
    """From unlabelled field images to a working model with the fewest labels."""
    call.folder = folder


@app.command()
@option("--data", metavar="PATH", help="A labelled set to use in place of the drawn field.")
@option("--out", metavar="DIR", default="fieldpick-demo", show_default=True, help="For its projects and report.")
@option("--minutes", type=float, help="Time to train in each of its six rounds.")
@_seed
@_encoder
@pass_obj
def demo(call: Call, **options: Any) -> None:
    """Run the whole loop against random picking."""
    from fieldpick.demo import run_demo

    result = run_demo(**options, progress=TerminalProgress())
    call.show(result, wording.compared(result))
    if sys.stdout.isatty() and not call.as_json:
        click.launch(str(result.path))


@app.command()
@argument("folder", metavar="DIR")
@option("--task", default="instance", help="What is labelled: instance.")
@option("--classes", metavar="A,B", default="", help="Default: those of the first labels.")
@_encoder
@pass_obj
def init(call: Call, folder: str, task: str, classes: str, encoder: str | None) -> None:
    """Make a project."""
    path = Path(call.folder or ".", folder)
    project = Project.init(path, task, [name for name in classes.split(",") if name.strip()], encoder=encoder)
    lines = [f"Made {wording.short(project.path)}.", f"Next: fieldpick -C {wording.short(project.path)} add PATH"]
    call.show({"path": project.path, "task": task, "classes": project.classes}, lines)


@app.command()
@_paths
@option("--split", help="pool, val or test. Default: fieldpick holds some out.")
@option("--no-labels", is_flag=True, help="Leave any labels alone.")
@option("--format", help="Read only coco, or only labelme.")
@option("--empty", help="labelled or unlabelled: what an image listed with no object is.")
@_new_classes
@_rename
@pass_obj
def add(call: Call, no_labels: bool, **options: Any) -> None:
    """Add images, and any labels found with them."""
    result = call.project().add(labels=not no_labels, **options)
    call.show(result, wording.added(result))


@app.command()
@pass_obj
def status(call: Call) -> None:
    """Show where things stand, and what to type next."""
    result = call.project().status()
    call.show(result, wording.status(result, call.command))


@app.command()
@_count
@_strategy
@_tool
@option("--split", help="val or test: draw from that split. pool: leave val images out.")
@_seed
@pass_obj
def pick(call: Call, **options: Any) -> None:
    """Write a batch of the images most worth labelling."""
    result = call.project().pick(**options)
    call.show(result, wording.batch(result, call.command))


@app.command()
@argument("path", required=False)
@_unchanged
@_new_classes
@_rename
@pass_obj
def collect(call: Call, **options: Any) -> None:
    """Take the corrections back.

    They are read from the batches' own folders, or from a copy of a batch at PATH.
    """
    result = call.project().collect(**options)
    call.show(result, wording.collected(result))


@app.command()
@argument("batch", type=int, required=False)
@pass_obj
def cancel(call: Call, batch: int | None) -> None:
    """Keep a batch's finished images; put the rest back.

    BATCH is its number. Without one, every open batch is cancelled.
    """
    result = call.project().cancel(batch)
    call.show(result, [f"Collected {wording.counted(result.labelled, 'image')}, and put {result.returned:,} back."])


@app.command()
@option("--model", default="field", help="The kind of model: field.")
@_minutes
@_seed
@pass_obj
def train(call: Call, **options: Any) -> None:
    """Train on the labels so far."""
    result = call.project().train(**options)
    call.show(result, wording.trained(result))


@app.command("next")
@_count
@_strategy
@_tool
@_minutes
@_seed
@_unchanged
@_new_classes
@_rename
@pass_obj
def next_round(call: Call, **options: Any) -> None:
    """Collect, train, evaluate, and pick a new batch."""
    result = call.project().next(**options)
    call.show(result, wording.batch(result, call.command))


@app.command()
@option("--split", default="val", show_default=True, help="val or test.")
@_model_file
@pass_obj
def evaluate(call: Call, **options: Any) -> None:
    """Score a model on held-out labels."""
    result = call.project().evaluate(**options)
    call.show(result, wording.evaluated(result))


@app.command()
@_paths
@option("--out", metavar="DEST", required=True, help="The folder to write into.")
@option("--to", default="labelme", show_default=True, help="labelme (polygons) or coco (exact masks).")
@option("--min-score", default=CONFIDENT, show_default=True, help="The lowest certainty to keep.")
@option("--overlays", is_flag=True, help="Also draw the objects on copies of the images.")
@_model_file
@pass_obj
def predict(call: Call, **options: Any) -> None:
    """Find objects in any images."""
    result = call.project().predict(**options)
    call.show(result, wording.written(result))


@app.command()
@option("--out", metavar="FILE", help="Default: report.html in the project.")
@pass_obj
def report(call: Call, out: str | None) -> None:
    """Write scores, picks and mistakes as one HTML file."""
    path = call.project().report(out)
    call.show({"path": path}, [f"Report: {wording.short(path)}"])


@app.command()
@argument("dest")
@option("--to", default="coco", show_default=True, help="coco or labelme.")
@option("--no-images", is_flag=True, help="Do not copy the images.")
@pass_obj
def export(call: Call, dest: str, to: str, no_images: bool) -> None:
    """Write the project's labels to the folder DEST."""
    result = call.project().export(dest, to, images=not no_images)
    call.show(result, wording.written(result))
