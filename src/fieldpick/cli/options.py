"""Arguments and options that several commands share, and the parsing of their text."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from click import argument, option

from fieldpick.options import Recipe, Uncertainty

type Command = Callable[..., None]
FORMATS = (
    "coco, labelme, x-anylabeling, cvat, labelme-xml, label-studio, via, via-csv, supervisely, darwin, voc, "
    "voc-from-0, "
    "png, png-index, png-colour, yolo or yolo-boxes"
)


def listed(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str]:
    return [word.strip() for word in (text or "").split(",") if word.strip()]


def size(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    match = re.fullmatch(r"(\d+)\s*[xX,]\s*(\d+)", text or "")
    if text and not match:
        raise click.BadParameter("write it as WIDTHxHEIGHT, such as 1920x1080.")
    return (int(match[1]), int(match[2])) if match else None


def pairs(_context: click.Context, _option: click.Parameter, mappings: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in mapping for mapping in mappings):
        raise click.BadParameter("write it as NAME=CLASS.")
    return {name.strip(): meaning.strip() for name, meaning in (mapping.split("=", 1) for mapping in mappings)}


def numbers(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    try:
        return tuple(map(float, text.split(","))) if text else None
    except ValueError:
        raise click.BadParameter("write it as numbers with commas between them, such as 1,1,1.") from None


def whole_numbers(_context: click.Context, _option: click.Parameter, text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",") if word.strip()]
    except ValueError:
        raise click.BadParameter("write it as whole numbers with commas between them, such as 20,40,80.") from None


def sweeps(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[str]]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("write it as NAME=A,B, such as passes=5,20.")
    return {name: listed(context, parameter, values) for name, values in pairs(context, parameter, texts).items()}


def gathered(name: str, kind: type, **members: dict[str, Any]) -> Callable[[Command], Command]:
    """Options that reach the command as one argument, `name`: a `kind` made of those that were given."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(*arguments: Any, **given: Any) -> None:
            own = {member: value for member in members if (value := given.pop(member)) is not None}
            command(*arguments, **given, **{name: kind(**own)})

        decorated: Command = gather
        for member, settings in reversed(members.items()):
            decorated = option(f"--{member.replace('_', '-')}", **settings)(decorated)
        return decorated

    return decorate


_SCORING: dict[str, dict[str, Any]] = {
    "combine": {"help": "average (default) or minimum: of the certainties of an image's objects."},
    "term_weights": {"metavar": "A,B,C", "callback": numbers, "help": "maskal: powers on its three certainties."},
    "confidence": {"type": float, "help": "The lowest score of a detection in a pass."},
    "nms": {"type": float, "help": "The IoU over which a pass's boxes repeat each other."},
    "top_pixels": {"metavar": "SHARE", "type": float, "help": "Count only the most uncertain pixels, such as 0.05."},
}
scoring = gathered("uncertainty", Uncertainty, **_SCORING)
uncertainty = gathered(
    "uncertainty",
    Uncertainty,
    passes={"type": int, "help": "Passes with dropout. Default: 20."},
    **_SCORING,
    temperature={"type": float, "help": "powerbald: higher is nearer to random. Default: 1."},
)
recipe = gathered(
    "recipe",
    Recipe,
    backbone={"help": "maskrcnn: resnet18, resnet50, resnet101, resnext50 or resnext101."},
    weights={"help": "maskrcnn: coco, imagenet or none."},
    dropout={"type": float, "help": "Default: the paper's, or 0.1 for field."},
    size={"metavar": "PIXELS", "type": int, "help": "maskrcnn, fchardnet: the shorter side that they see."},
)
count = argument("count", metavar="N", type=int)
paths = argument("paths", metavar="PATH...", nargs=-1, required=True)
strategy = option(
    "--strategy",
    default="auto",
    show_default=True,
    help="auto, random, spaced, coverage, entropy, maskal, bald or powerbald.",
)
tool = option("--to", default="labelme", help="The labelling tool's format.", show_default=True)
seed = option("--seed", default=0, help="Seeds the random choices.")
minutes = option("--minutes", type=float, help="Time to train. Default: by the number of labels.")
model = option(
    "--model",
    metavar="M",
    help="A kind or a file of fieldpick's, or your own: a YOLO .onnx, a hub name, ssd, or predictions.",
)
task = option("--task", default="instance", help="What is labelled: instance, semantic or boxes.")
encoder = option("--encoder", help="DINOv2 weights: a name on huggingface.co, or a folder.")
unchanged = option("--accept-unchanged", is_flag=True, help="Take untouched images as right, and blank ones as empty.")
new_classes = option("--new-class", "new_classes", metavar="NAME", multiple=True, help="Make NAME a class.")
rename = option("--map", "rename", metavar="NAME=CLASS", multiple=True, callback=pairs, help="Read NAME as CLASS.")
url = option("--url", help="A Label Studio or CVAT server to send the batch to. Its token goes in the environment.")
labellers = option("--labellers", metavar="A,B", callback=listed, help="Divide the batch among these people.")
within = option("--within", metavar="FOLDER|GROUP", multiple=True, help="Pick only from here.")
source_format = option("--format", help="Read only this format. Default: any that is recognised.")
class_key = option("--class-key", metavar="NAME", help="The attribute that holds the class, in VIA files.")
no_images = option("--no-images", is_flag=True, help="Do not copy the images.")
every = option(
    "--every", metavar="SECONDS", default=1.0, show_default=True, help="Between the frames taken from a video."
)
window = option("--window", metavar="PIXELS", type=int, help="Cut every TIFF into windows. Default: mosaics, at 1024.")
bands = option("--bands", metavar="R,G,B", callback=listed, help="A mosaic's bands to show, by number or name.")
ray = option("--ray", metavar="ADDRESS", help="Do the work on this Ray cluster: HOST:PORT or auto.")
min_score = option("--min-score", type=float, help="The lowest certainty to keep. Default: the model's, or 0.4.")
