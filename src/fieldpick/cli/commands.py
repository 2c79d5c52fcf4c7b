"""The commands. An option has the name of the API's argument, so each command is one call and its wording."""

import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from click import argument, option, pass_obj

from fieldpick.cli import findings, options, wording
from fieldpick.cli.terminal import Call, TerminalProgress
from fieldpick.conversion import convert
from fieldpick.project import Project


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
@options.task
@option("--minutes", type=float, help="Time to train in each of its six rounds.")
@options.seed
@options.encoder
@pass_obj
def demo(call: Call, **given: Any) -> None:
    """Run the whole loop against random picking."""
    from fieldpick.demo import run_demo

    result = run_demo(**given, progress=TerminalProgress())
    call.show(result, wording.compared(result))
    if sys.stdout.isatty() and not call.as_json:
        click.launch(str(result.path))


@app.command()
@argument("folder", metavar="DIR")
@options.task
@option("--classes", metavar="A,B", callback=options.listed, help="Default: those of the first labels.")
@options.encoder
@pass_obj
def init(call: Call, folder: str, task: str, classes: list[str], encoder: str | None) -> None:
    """Make a project."""
    path = Path(call.folder or ".", folder)
    project = Project.init(path, task, classes, encoder=encoder)
    lines = [f"Made {wording.short(project.path)}.", f"Next: fieldpick -C {wording.short(project.path)} add PATH"]
    call.show({"path": project.path, "task": task, "classes": project.classes}, lines)


@app.command()
@options.paths
@option("--split", help="pool, val or test. Default: fieldpick holds some out.")
@option("--no-labels", is_flag=True, help="Leave any labels alone.")
@options.source_format
@options.class_key
@option("--group-by", metavar="WAY", help="As for `split --by`.")
@options.every
@options.window
@options.bands
@option("--empty", help="labelled or unlabelled: what an image listed with no object is.")
@options.new_classes
@options.rename
@options.ray
@pass_obj
def add(call: Call, no_labels: bool, **given: Any) -> None:
    """Add images, videos, mosaics and their labels."""
    result = call.project().add(labels=not no_labels, **given)
    call.show(result, wording.added(result))


@app.command()
@argument("paths", metavar="[PATH...]", nargs=-1)
@option("--task", help="instance, semantic or boxes. Default: the page asks.")
@option("--classes", metavar="A,B", callback=options.listed, help="Default: the page asks.")
@options.minutes
@option("--host", default="127.0.0.1", show_default=True, help="Any other than loopback needs a token.")
@option("--port", type=int, help="Default: 8765, or a free one.")
@option("--no-browser", is_flag=True, help="Only print the page's address.")
@options.encoder
@pass_obj
def label(call: Call, minutes: float | None, host: str, port: int | None, no_browser: bool, **given: Any) -> None:
    """Label in the browser while the model learns."""
    from fieldpick.desk import Desk
    from fieldpick.desk.settling import project_for
    from fieldpick.web import serve

    project, added = project_for(folder=call.folder, progress=TerminalProgress(), **given)

    def ready(url: str) -> None:
        call.show({"path": project.path, "url": url}, wording.labelling(project.path, url, added))
        if sys.stdout.isatty() and not (no_browser or call.as_json):
            click.launch(url)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager's stop is as clean as Ctrl-C
    with Desk(project, minutes=minutes) as desk:
        serve(desk, host, port, ready)


@app.command()
@pass_obj
def status(call: Call) -> None:
    """Show where things stand, and what to type next."""
    result = call.project().status()
    call.show(result, wording.status(result, call.command))


@app.command()
@options.count
@options.strategy
@options.tool
@options.url
@options.labellers
@options.within
@option(
    "--like",
    metavar="IMAGE[@X,Y]",
    multiple=True,
    help="Pick images that hold something like this picture, or this spot of it.",
)
@option("--split", help="val or test: draw from that split. pool: leave val images out.")
@options.seed
@options.model
@options.rename
@options.uncertainty
@options.ray
@pass_obj
def pick(call: Call, **given: Any) -> None:
    """Write a batch of the images most worth labelling."""
    result = call.project().pick(**given)
    call.show(result, wording.batch(result, call.command))


@app.command()
@argument("count", metavar="[N]", type=int, default=20)
@options.tool
@options.url
@options.labellers
@options.seed
@pass_obj
def audit(call: Call, **given: Any) -> None:
    """Send out the images whose labels are most likely wrong."""
    result = call.project().audit(**given)
    call.show(result, wording.audited(result, call.command))


@app.command()
@argument("path", required=False)
@options.unchanged
@options.new_classes
@options.rename
@pass_obj
def collect(call: Call, **given: Any) -> None:
    """Take the corrections back.

    They are read from the batches' own folders, or from a copy of a batch at PATH.
    """
    result = call.project().collect(**given)
    call.show(result, wording.collected(result))


@app.command()
@argument("batch", type=int, required=False)
@pass_obj
def cancel(call: Call, batch: int | None) -> None:
    """Keep a batch's finished images; put the rest back.

    BATCH is its number. Without one, every open batch is cancelled.
    """
    result = call.project().cancel(batch)
    call.show(
        result,
        [f"Collected {wording.counted(result.labelled, 'image')}, and put {result.returned:,} back.", *result.notes],
    )


@app.command()
@option("--model", help="field, lite, maskrcnn or fchardnet. Default: that of the last round, or field.")
@options.minutes
@options.seed
@option("--start-from", metavar="PROJECT|FILE", help="Begin with another project's model.")
@options.recipe
@pass_obj
def train(call: Call, **given: Any) -> None:
    """Train on the labels so far."""
    result = call.project().train(**given)
    call.show(result, wording.trained(result))


@app.command("next")
@options.count
@options.strategy
@options.tool
@options.url
@options.labellers
@options.within
@options.minutes
@options.seed
@options.unchanged
@options.new_classes
@options.rename
@options.model
@options.recipe
@options.uncertainty
@options.ray
@pass_obj
def next_round(call: Call, **given: Any) -> None:
    """Collect, train, evaluate, and pick a new batch."""
    result = call.project().next(**given)
    call.show(result, wording.batch(result, call.command))


@app.command()
@option("--split", default="val", show_default=True, help="val or test.")
@options.model
@options.rename
@pass_obj
def evaluate(call: Call, **given: Any) -> None:
    """Score and time a model on held-out labels."""
    result = call.project().evaluate(**given)
    call.show(result, wording.evaluated(result))


@app.command()
@options.paths
@option("--out", metavar="DEST", required=True, help="The folder to write into.")
@option("--to", default="labelme", show_default=True, help=f"{options.FORMATS}; or geojson alone, for mosaics.")
@options.every
@options.window
@options.bands
@options.min_score
@option("--passes", default=20, show_default=True, help="Passes with dropout, for the certainties; 0 for none.")
@option("--overlays", is_flag=True, help="Also draw the objects on copies of the images.")
@options.model
@options.rename
@options.ray
@pass_obj
def predict(call: Call, **given: Any) -> None:
    """Find objects, or name pixels, in any images."""
    result = call.project().predict(**given)
    call.show(result, wording.written(result))


@app.command()
@argument("paths", metavar="[PATH...]", nargs=-1)
@option("--out", metavar="F.csv", required=True, help="The table; or a folder or zip, for all three.")
@option("--per", default="image", show_default=True, help="What a row is: object, image or group.")
@option("--part", metavar="CLASS", help="Measure this class's share of a whole.")
@option("--whole", metavar="CLASS", help="The class that outlines all of it: part / whole.")
@option("--rest", metavar="CLASS", help="Or the class of the remainder: part / (part + rest).")
@option("--labels", is_flag=True, help="Measure the project's labels, in place of predictions.")
@option("--scale", metavar="SIZE", help="A pixel's size, such as 0.4mm or 10cm/236px. A GeoTIFF has its own.")
@option("--plots", metavar="F.geojson", help="Polygons on a mosaic. Each gets a row.")
@option("--join", metavar="F.csv", help="Your table of images or plots, with treatments, dates or sides.")
@option("--by", metavar="A,B", callback=options.listed, help="The columns of a group. Default: plot and treatment.")
@option("--trait", metavar="COLUMN", help="What treatments are compared on. Default: ratio, cover or count.")
@option("--sides", is_flag=True, help="Compare the left whole with the right one.")
@option("--equal", default=0.05, show_default=True, help="The difference in ratio up to which sides are equal.")
@option("--level", default=0.9, show_default=True, help="Of the ratios' intervals.")
@option("--doubtful", metavar="N", default=0, help="Write the N least sure images as the next batch.")
@options.tool
@option("--overlays", is_flag=True, help="Also draw what was measured on a copy of every image.")
@options.min_score
@options.model
@options.rename
@options.every
@options.window
@options.bands
@pass_obj
def measure(call: Call, **given: Any) -> None:
    """Write tables of counts, sizes, cover or the part of a whole."""
    result = call.project().measure(**given)
    call.show(result, findings.measured(result, call.command))


@app.command()
@argument("paths", metavar="[PATH...]", nargs=-1)
@option("--negatives", metavar="PATH", multiple=True, help="New images with no object in them. They need no labels.")
@option("--positives", metavar="PATH", multiple=True, help="New images with their labels.")
@option("--pick", metavar="N", default=0, help="Write a batch of the N new images most worth labelling.")
@options.tool
@option("--replay/--no-replay", default=True, help="Mix in the old field's labels, half and half. Default: on.")
@option("--all-empty", is_flag=True, help="Also learn from negatives that look as if they hold an object.")
@option("--recall", metavar="SHARE", type=float, help="Set the model's threshold for this recall, such as 0.95.")
@option("--force", is_flag=True, help="Use the adapted model even if it does worse.")
@option("--export", metavar="DEST", help="Also write the balanced set, to train in another tool.")
@option("--format", default="yolo", show_default=True, help="Of that set, such as yolo or coco.")
@options.model
@options.rename
@options.minutes
@options.seed
@pass_obj
def adapt(call: Call, **given: Any) -> None:
    """Move the model to a new field, season or camera."""
    result = call.project().adapt(**given)
    call.show(result, findings.adapted(result, call.command))


@app.command()
@argument("which", metavar="[NUMBER|FILE]", required=False)
@pass_obj
def restore(call: Call, which: str | None) -> None:
    """List the project's models, or put an earlier one in use again."""
    project = call.project()
    if which is not None:
        project.restore(which)
    call.show({"models": list(map(asdict, project.models()))}, findings.models(project.models()))


@app.command()
@option("--images", default=20, show_default=True, help="How many to draw from the pool.")
@options.model
@options.scoring
@options.seed
@pass_obj
def stability(call: Call, **given: Any) -> None:
    """Check how many passes give a stable certainty."""
    result = call.project().stability(**given)
    call.show(result, wording.stability(result))


@app.command()
@option(
    "--strategies",
    metavar="A,B",
    default="auto,random",
    show_default=True,
    callback=options.listed,
    help="Those of pick, and oracle and stratified.",
)
@option(
    "--sizes",
    metavar="N,N",
    default="20,40,80",
    show_default=True,
    callback=options.whole_numbers,
    help="Labelled images after each round.",
)
@option("--repeats", default=3, show_default=True, help="Runs of each strategy, with a seed each.")
@option("--model", help="field, maskrcnn, fchardnet, or lite: the quickest, for boxes. Default: as for train.")
@option("--steps", type=int, help="Of training in each round. Default: by the model.")
@option("--plain", is_flag=True, help="Train on the labelled images as they are, which is quicker.")
@option("--afresh", is_flag=True, help="Train each round from nothing.")
@option(
    "--sweep",
    metavar="NAME=A,B",
    multiple=True,
    callback=options.sweeps,
    help="A curve for each value of dropout, passes, batch, combine, training or steps.",
)
@options.seed
@option("--jobs", type=int, help="Runs at a time. Default: one for each core, up to 8.")
@option("--out", metavar="DIR", help="Default: simulation in the project.")
@options.recipe
@options.uncertainty
@options.ray
@pass_obj
def simulate(call: Call, **given: Any) -> None:
    """Measure what picking saves, on a labelled pool."""
    result = call.project().simulate(**given)
    call.show(result, wording.simulated(result))


@app.command()
@option("--out", metavar="FILE", help="Default: report.html in the project.")
@pass_obj
def report(call: Call, out: str | None) -> None:
    """Write scores, picks and mistakes as one HTML file."""
    path = call.project().report(out)
    call.show({"path": path}, [f"Report: {wording.short(path)}"])


@app.command()
@argument("dest")
@option("--to", default="coco", show_default=True, help=f"{options.FORMATS}.")
@options.no_images
@pass_obj
def export(call: Call, dest: str, to: str, no_images: bool) -> None:
    """Write the project's labels to a folder or zip."""
    result = call.project().export(dest, to, images=not no_images)
    call.show(result, wording.written(result))


@app.command("convert")
@argument("source", metavar="SRC")
@argument("dest")
@option("--to", required=True, help=f"{options.FORMATS}.")
@options.source_format
@options.class_key
@option("--size", metavar="WxH", callback=options.size, help="Of images that are not there, if the labels do not say.")
@options.no_images
@pass_obj
def convert_labels(call: Call, no_images: bool, **given: Any) -> None:
    """Write labels in another format; no project needed."""
    result = convert(images=not no_images, progress=TerminalProgress(), **given)
    call.show(result, wording.written(result))


@app.command()
@option("--by", metavar="WAY", help="video, folder, name:PATTERN, gps[:METRES], time[:MINUTES] or a CSV of plots.")
@option("--val", default=0.1, show_default=True, help="The share of the images for val.")
@option("--test", default=0.1, show_default=True, help="The share for test.")
@options.seed
@pass_obj
def split(call: Call, **given: Any) -> None:
    """Split anew, by groups, with rare classes shared."""
    result = call.project().split(**given)
    call.show(result, wording.split(result))


@app.command()
@option(
    "--rename",
    "--merge",
    metavar="OLD=NEW",
    multiple=True,
    callback=options.pairs,
    help="If NEW is a class, OLD joins it.",
)
@option("--ignore", metavar="NAME", multiple=True, help="Neither learn this class nor count mistakes on it.")
@options.new_classes
@pass_obj
def classes(call: Call, **given: Any) -> None:
    """List, rename, merge, ignore or add classes."""
    objects = call.project().edit_classes(**given)
    call.show({"objects": objects}, wording.objects(objects))


@app.command()
@argument("images", metavar="IMAGE|FOLDER|GROUP...", nargs=-1, required=True)
@option("--restore", is_flag=True, help="Bring skipped images back.")
@pass_obj
def skip(call: Call, images: tuple[str, ...], restore: bool) -> None:
    """Keep images from being picked or trained on."""
    count = call.project().skip(images, restore=restore)
    call.show({"images": count}, [f"{'Restored' if restore else 'Skipped'} {wording.counted(count, 'image')}."])


@app.command()
@pass_obj
def undo(call: Call) -> None:
    """Take back the last add, collect or other change."""
    result = call.project().undo()
    call.show(result, [f"Undid `{result.command}`."])
