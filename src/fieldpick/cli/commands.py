"""The commands: each parses its arguments, makes one call of the API and shows the result."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from fieldpick.cli import wording
from fieldpick.cli.terminal import Call, TerminalProgress
from fieldpick.errors import InputError
from fieldpick.labels import CONFIDENT
from fieldpick.project import Project

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Count = Annotated[int, Argument(metavar="N", help="How many images.")]
Strategy = Annotated[str, Option(help="auto, random or maskal.")]
Tool = Annotated[str, Option(help="The labelling tool: labelme.")]
Seed = Annotated[int, Option(help="Seeds the random choices.")]
Minutes = Annotated[
    float | None, Option(help="Time to train. Default: from half a minute to five, by the number of labels.")
]
ModelFile = Annotated[str | None, Option(help="A model file. Default: the latest.")]
Unchanged = Annotated[
    bool, Option("--accept-unchanged", help="Take untouched images as right, and blank ones as empty.")
]
NewClasses = Annotated[list[str] | None, Option("--new-class", metavar="NAME", help="Make NAME a class. Repeatable.")]
Mappings = Annotated[
    list[str] | None, Option("--map", metavar="NAME=CLASS", help="Read NAME as CLASS from now on. Repeatable.")
]


@app.callback()
def common(
    context: Context,
    folder: Annotated[
        Path | None, Option("-C", metavar="DIR", help="The project. Default: the one around the working folder.")
    ] = None,
    _json: Annotated[bool, Option("--json", help="Print one JSON object. It may stand anywhere on the line.")] = False,
) -> None:
    """From unlabelled field images to a working model with the fewest labels."""
    context.obj.folder = folder


@app.command()
def demo(
    context: Context,
    data: Annotated[Path | None, Option(help="A labelled set to use in place of the drawn field.")] = None,
    out: Annotated[Path, Option(help="The folder for its projects and report.")] = Path("fieldpick-demo"),
    seed: Seed = 0,
) -> None:
    """Run the whole loop against random picking, and write a report."""
    from fieldpick.demo import run_demo

    result = run_demo(out, data, seed=seed, progress=TerminalProgress())
    context.obj.show(result, wording.compared(result))
    if sys.stdout.isatty() and not context.obj.as_json:
        typer.launch(str(result.path))


@app.command()
def init(
    context: Context,
    folder: Annotated[Path, Argument(metavar="DIR")],
    task: Annotated[str, Option(help="What is labelled: instance.")] = "instance",
    classes: Annotated[str, Option(metavar="A,B", help="Default: those of the first labels.")] = "",
    encoder: Annotated[str | None, Option(help="DINOv2 weights: a name on huggingface.co, or a folder.")] = None,
) -> None:
    """Make a project."""
    project = Project.init(folder, task, [name for name in classes.split(",") if name.strip()], encoder=encoder)
    lines = [f"Made {wording.short(project.path)}.", f"Next: fieldpick -C {wording.short(project.path)} add PATH"]
    context.obj.show({"path": project.path, "task": task, "classes": project.classes}, lines)


@app.command()
def add(
    context: Context,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Folders, images or label files.")],
    split: Annotated[str | None, Option(help="pool, val or test. Default: fieldpick holds some out.")] = None,
    no_labels: Annotated[bool, Option("--no-labels", help="Leave any labels alone.")] = False,
    format: Annotated[str | None, Option(help="Read only coco, or only labelme.")] = None,
    empty: Annotated[str | None, Option(help="labelled or unlabelled: what an image listed with no object is.")] = None,
    new_class: NewClasses = None,
    mappings: Mappings = None,
) -> None:
    """Add images, and any labels found with them."""
    result = context.obj.project().add(
        paths,
        split=split,
        labels=not no_labels,
        format=format,
        empty=empty,
        new_classes=new_class or (),
        rename=_pairs(mappings),
    )
    context.obj.show(result, wording.added(result))


@app.command()
def status(context: Context) -> None:
    """Show where things stand, and the next command to type."""
    result = context.obj.project().status()
    context.obj.show(result, wording.status(result, _command(context.obj)))


@app.command()
def pick(
    context: Context,
    count: Count,
    strategy: Strategy = "auto",
    to: Tool = "labelme",
    split: Annotated[str | None, Option(help="val or test: draw from that split. pool: leave val images out.")] = None,
    seed: Seed = 0,
) -> None:
    """Write a batch of the images most worth labelling."""
    result = context.obj.project().pick(count, strategy=strategy, to=to, split=split, seed=seed)
    context.obj.show(result, wording.batch(result, _command(context.obj)))


@app.command()
def collect(
    context: Context,
    path: Annotated[
        Path | None, Argument(help="A copy of a batch, or part of one. Default: the batches' own folders.")
    ] = None,
    accept_unchanged: Unchanged = False,
    new_class: NewClasses = None,
    mappings: Mappings = None,
) -> None:
    """Take the corrections back."""
    result = context.obj.project().collect(
        path, accept_unchanged=accept_unchanged, new_classes=new_class or (), rename=_pairs(mappings)
    )
    context.obj.show(result, wording.collected(result))


@app.command()
def cancel(
    context: Context, batch: Annotated[int | None, Argument(help="Its number. Default: every open batch.")] = None
) -> None:
    """Keep what is finished in a batch, and put the rest back."""
    result = context.obj.project().cancel(batch)
    context.obj.show(
        result, [f"Collected {wording.counted(result.labelled, 'image')}, and put {result.returned:,} back."]
    )


@app.command()
def train(
    context: Context,
    model: Annotated[str, Option(help="The kind of model: field.")] = "field",
    minutes: Minutes = None,
    seed: Seed = 0,
) -> None:
    """Train on the labels so far."""
    result = context.obj.project().train(model=model, minutes=minutes, seed=seed)
    context.obj.show(result, wording.trained(result))


@app.command("next")
def next_round(
    context: Context,
    count: Count,
    strategy: Strategy = "auto",
    to: Tool = "labelme",
    minutes: Minutes = None,
    seed: Seed = 0,
    accept_unchanged: Unchanged = False,
    new_class: NewClasses = None,
    mappings: Mappings = None,
) -> None:
    """Collect, train, evaluate, and pick a pre-labelled batch."""
    result = context.obj.project().next(
        count,
        strategy=strategy,
        to=to,
        minutes=minutes,
        seed=seed,
        accept_unchanged=accept_unchanged,
        new_classes=new_class or (),
        rename=_pairs(mappings),
    )
    context.obj.show(result, wording.batch(result, _command(context.obj)))


@app.command()
def evaluate(
    context: Context, split: Annotated[str, Option(help="val or test.")] = "val", model: ModelFile = None
) -> None:
    """Score a model on held-out labels."""
    result = context.obj.project().evaluate(split, model=model)
    context.obj.show(result, wording.evaluated(result))


@app.command()
def predict(
    context: Context,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Folders or images.")],
    out: Annotated[Path, Option(metavar="DEST", help="The folder to write into.")],
    to: Annotated[str, Option(help="labelme (polygons) or coco (exact masks).")] = "labelme",
    min_score: Annotated[float, Option(help="The lowest certainty to keep.")] = CONFIDENT,
    overlays: Annotated[bool, Option("--overlays", help="Also draw the objects on copies of the images.")] = False,
    model: ModelFile = None,
) -> None:
    """Find objects in any images."""
    result = context.obj.project().predict(paths, out, to=to, min_score=min_score, overlays=overlays, model=model)
    context.obj.show(result, wording.written(result))


@app.command()
def report(
    context: Context, out: Annotated[Path | None, Option(help="Default: report.html in the project.")] = None
) -> None:
    """Write the learning curve, scores, picks and worst mistakes as one HTML file."""
    path = context.obj.project().report(out)
    context.obj.show({"path": path}, [f"Report: {wording.short(path)}"])


@app.command()
def export(
    context: Context,
    dest: Annotated[Path, Argument(help="The folder to write into.")],
    to: Annotated[str, Option(help="coco or labelme.")] = "coco",
    no_images: Annotated[bool, Option("--no-images", help="Do not copy the images.")] = False,
) -> None:
    """Write the project's labels."""
    result = context.obj.project().export(dest, to, images=not no_images)
    context.obj.show(result, wording.written(result))


def _command(call: Call) -> str:
    return f"fieldpick -C {shlex.quote(str(call.folder))}" if call.folder else "fieldpick"


def _pairs(mappings: list[str] | None) -> dict[str, str]:
    for mapping in mappings or ():
        if "=" not in mapping:
            raise InputError(f"--map {mapping}: write it as NAME=CLASS.")
    return {
        name.strip(): meaning.strip() for name, _, meaning in (mapping.partition("=") for mapping in mappings or ())
    }
