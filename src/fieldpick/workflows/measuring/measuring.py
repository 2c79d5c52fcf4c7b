"""The whole of `measure`: read the scenes, check the model, and write the tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from fieldpick.errors import InputError
from fieldpick.files import DRAWN_ON, Namer
from fieldpick.images import ImageRef, Window, video
from fieldpick.images.ahead import ahead
from fieldpick.images.drawing import Mark, picture
from fieldpick.labels import IGNORE_LABEL
from fieldpick.metrics.calibration import agreement
from fieldpick.results import Contrast, Measured
from fieldpick.traits import Row
from fieldpick.workflows.classes import plain
from fieldpick.workflows.destination import Destination, destination
from fieldpick.workflows.measuring import TABLES, Pair, Wish, tables
from fieldpick.workflows.measuring.checking import Check, checked
from fieldpick.workflows.measuring.scenes import Line, Measurer, Reading, Scene
from fieldpick.workflows.measuring.showing import marked
from fieldpick.workflows.measuring.sources import Sources
from fieldpick.workflows.plot_table import Design
from fieldpick.workflows.workspace import Workspace

_SHOWN, _OVERLAY_SIDE = 24, 2048
_POOR_R2 = 0.5


@dataclass
class Findings:
    """What the page is made from."""

    result: Measured
    points: dict[str, list[tuple[float, float]]]  # by trait: predicted and true
    source: str
    key: dict[str, int]  # the classes that are drawn in colour, with their numbers
    shown: list[tuple[Line, ImageRef, list[Mark]]] = field(default_factory=list)


def measure(
    space: Workspace, paths: Sequence[Path], out: Path, wish: Wish, page: Callable[[Findings], str]
) -> Measured:
    """`out` is one table, or a folder or zip for all three."""
    if out.suffix.lower() in (".xlsx", ".xls", ".ods", ".tsv", ".txt", ".json", ".html"):
        raise InputError(f"{out}: tables are written as CSV. Name a .csv file, a folder or a zip.")
    single = out.suffix.lower() == ".csv"
    names = {wish.per: out.name} if single else {per: f"{per}s.csv" for per in TABLES}
    page_name, overlays = (f"{out.stem}.html", f"{out.stem}-overlays") if single else ("traits.html", "overlays")
    with destination(out.parent if single else out, "measure") as place, video.kept_open():
        for name in (*names.values(), page_name):
            place.require_free(name)
        work = _Measurement(space, paths, wish, set(names))
        work.read(place, overlays if wish.overlays else None)
        findings, texts = work.finished()
        for per, name in names.items():
            place.write(name, texts[per])
        place.write(page_name, page(findings))
    result = replace(findings.result, path=out, page=place.path / page_name if place.folder == place.path else None)
    if wish.doubtful:
        from fieldpick.workflows.measuring.doubting import send_doubtful

        return replace(result, batch=send_doubtful(space, work.sources, work.images, wish, result.notes))
    return result


class _Measurement:
    def __init__(self, space: Workspace, paths: Sequence[Path], wish: Wish, wanted: set[str]) -> None:
        self._space, self._wish, self._wanted, self._notes = space, wish, wanted, list[str]()
        self.sources = sources = Sources(space, paths, wish, self._notes)
        files = list(sources.inputs.folders)
        self._design = wish.join and Design(wish.join, files, plots=bool(wish.plots))
        aliases = space.store.labels.aliases()
        names = (aliases.get(name, name) for name in (sources.opened.model.classes if sources.opened else ()))
        classes = [name for name in dict.fromkeys([*space.store.labels.classes(), *names]) if name != IGNORE_LABEL]
        pair = wish.pair and _named(wish.pair, classes, space.settings.task)
        self._sided = bool(self._design and self._design.sided)
        if (wish.sides or self._sided) and not pair:
            raise InputError("Left and right are told apart by their wholes. Give --part with --whole or --rest.")
        equal = wish.equal if wish.sides or self._sided else None
        self._measurer = Measurer(space.settings.task, classes, pair, equal)
        self.objects, self.images = list[Line](), list[Line]()
        self._shown = list[tuple[Line, ImageRef, list[Mark]]]()

    def read(self, place: Destination, overlays: str | None) -> None:
        measurer, inputs, namer = self._measurer, self.sources.inputs, Namer()
        shapes, every = "object" in self._wanted, (len(inputs.images) + len(inputs.mosaics)) // _SHOWN + 1
        part, odd = measurer.pair.part if measurer.pair else None, 0

        def reading(scene: Scene) -> tuple[Scene, Reading]:
            return scene, measurer(scene, shapes)

        if overlays:
            place.write(f"{overlays}/{DRAWN_ON}", "")
        for row, (scene, own) in enumerate(ahead(reading, self.sources.scenes())):
            self.objects += own.objects
            self.images += own.images
            cells = own.images[0].cells
            strange = (
                bool(cells.get("reason") or ("more" in cells and not cells["more"])) and (odd := odd + 1) <= _SHOWN
            )
            views = marked(scene, own, measurer.classes, part)
            if overlays:
                for image, marks in marked(scene, own, measurer.classes, part):
                    name = namer.distinct(Path(scene.name).with_name(image.name)).with_suffix(".jpg")
                    place.write(f"{overlays}/{name}", picture(image, marks, _OVERLAY_SIDE))
            if strange or scene.is_mosaic or not row % every:
                step = len(scene.panes) // (_SHOWN // 2) + 1
                self._shown += [(own.images[0], *view) for view in islice(views, step // 2, None, step)]

    def finished(self) -> tuple[Findings, dict[str, str]]:
        wish, notes, measurer = self._wish, self._notes, self._measurer
        self._join()
        check = checked(self._space, self.sources, measurer, notes)
        widths = None
        if measurer.pair and self.sources.opened:
            photos = [line for line in self.images if _is_photo(line)]
            by_image = tables.add_intervals(photos, check.of_images, wish.level)
            by_whole = tables.add_intervals(self.objects, check.of_wholes, wish.level)
            widths = by_whole if self._wanted == {"object"} else by_image or by_whole
        if self.sources.opened and not (widths if measurer.pair else check.values):
            lacking = "have no intervals" if measurer.pair else "are not checked"
            notes.append(
                f"The values {lacking}: too few labelled images neither trained nor chose this model. Label some "
                "with `fieldpick pick 30 --split test`, or bring them with `fieldpick add PATH --split test`."
            )
        lines = self.objects if self._sided else self.images
        default = "ratio" if measurer.pair else "count" if measurer.task == "boxes" else "cover"
        trait = tables.column(wish.trait, lines, "--trait", numbers=True) if wish.trait else default
        rows = {"object": [line.cells for line in self.objects], "image": [line.cells for line in self.images]}
        rows["group"] = self._groups(lines, check) if "group" in self._wanted else []
        least = ["image", "ratio"][: 1 + bool(measurer.pair)]
        texts = {per: tables.as_csv(rows[per], least * (per != "group")) for per in self._wanted}
        points = {name: list(values.values()) for name, values in check.values.items()}
        sides, fits = measurer.equal is not None, {name: agreement(*np.transpose(own)) for name, own in points.items()}
        if trait in fits and (fits[trait].r2 or 0) < _POOR_R2 and fits[trait].mae:
            notes.append(f"The model's {trait} agrees poorly with the labels. Train it further before you rely on it.")
        result = Measured(
            *(Path(), None, len({line.cells["image"] for line in self.images})),
            rows=len(rows[wish.per]),
            empty=sum(bool(line.cells.get("reason")) for line in self.images),
            trait=trait,
            validation=fits,
            intervals=widths,
            contrasts=self._contrasts(lines, trait),
            not_two=[str(line.cells["image"]) for line in self.images if sides and not line.cells.get("more")],
            confusion={true: dict(counts) for true, counts in check.confusion.items() if sides},
            left_out=self.sources.inputs.left_out,
            notes=notes,
        )
        key = {
            name: row for row, name in enumerate(measurer.classes) if not measurer.pair or name == measurer.pair.part
        }
        source = f"the model {self.sources.opened.name}" if self.sources.opened else "the labels"
        return Findings(result, points, source, key, self._shown), texts

    def _join(self) -> None:
        groups = {digest: entry.group for digest, entry in self.sources.known.items()}
        if self._design:
            tables.join(self._design, self.objects, groups)
            lacking, file = tables.join(self._design, self.images, groups), self._design.file
            if len(lacking) == len(self.images):
                raise InputError(
                    f"{file}: none of its rows names one of these images or plots, such as "
                    f"{lacking[0].cells.get('plot') or lacking[0].cells['image']}. Check its column `image` or `plot`."
                )
            names = [str(line.cells.get("plot") or line.cells["image"]) for line in lacking]
            for some, fault in ((names, "are not in"), (self._design.unused, "were not measured, but are in")):
                self._notes += [f"{len(some):,} {fault} {file.name}, such as {some[0]}."] if some else []
        for lines in (self.objects, self.images):
            if not self._wish.plots and any(groups.get(line.image.digest) for line in lines if _is_photo(line)):
                for line in lines:
                    line.cells = {"image": None, "group": groups.get(line.image.digest), **line.cells}

    def _groups(self, lines: Sequence[Line], check: Check) -> list[Row]:
        known = tables.columns([line.cells for line in lines])
        if not ({"plot", "group"} & {*known}):
            lines = [replace(line, cells={**line.cells, "group": line.image.path.parent.name}) for line in lines]
        usual = ["plot" if "plot" in known else "group", *["treatment"] * ("treatment" in known)]
        by = [tables.column(name, lines, "--by") for name in self._wish.by] or usual
        biases: tables.Biases = {
            name: {(digest, None): value - true for digest, (value, true) in own.items() if digest not in check.missed}
            for name, own in check.values.items()
        }
        comparable = all(map(_is_photo, lines))  # a plot of a mosaic is not like a labelled window
        return tables.grouped(lines, by, {"ratio": check.whole_biases} if self._sided else biases if comparable else {})

    def _contrasts(self, lines: Sequence[Line], trait: str) -> list[Contrast]:
        rows = [line.cells for line in lines if line.cells.get("treatment")]
        if not rows:
            return []
        from fieldpick.metrics.treatments import contrasts

        if not any(row.get("plot") or row.get("group") for row in rows):
            self._notes.append("Each photo counted as a plot of its own. If some show the same, add a column `plot`.")
        return contrasts(
            (str(row["treatment"]), str(row.get("plot") or row.get("group") or row["image"]), value)
            for row in rows
            if isinstance(value := row.get(trait), int | float)
        )


def _is_photo(line: Line) -> bool:
    return not isinstance(line.image.piece, Window)


def _named(pair: Pair, classes: Sequence[str], task: str) -> Pair:
    if task == "boxes":
        raise InputError("A part of a whole needs masks, and this project has boxes. Use an instance or semantic one.")
    known = {plain(name): name for name in classes}
    for name in (pair.part, pair.other):
        if plain(name) not in known:
            raise InputError(f"There is no class {name}. They are: {', '.join(classes) or 'none yet'}.")
    if plain(pair.part) == plain(pair.other):
        raise InputError(f"{pair.part} cannot be both the part and its whole. Name two classes.")
    return replace(pair, part=known[plain(pair.part)], other=known[plain(pair.other)])
