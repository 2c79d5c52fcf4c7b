"""The user's own table of images, plots and treatments."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from fieldpick.errors import InputError
from fieldpick.files import tidy
from fieldpick.formats.parsing import read_rows

type Line = dict[str, str]
_SPELLINGS = {
    "image": ("image", "file", "filename", "imagename", "imagefile", "photo", "path", "name"),
    "plot": ("plot", "group", "plotid", "plotname", "plotnumber", "plotno", "groupid"),
    "side": ("side",),
    "treatment": ("treatment", "treatments", "trt"),
}
_SIDES = {"l": "left", "left": "left", "r": "right", "right": "right", "": ""}
_TITLE_ROWS = 20


def plain(column: str) -> str:
    return re.sub(r"\W|_", "", column.casefold())


def read_lines(file: Path, *keys: Sequence[str]) -> list[Line]:
    """Its header has all the columns of one of the `keys`. The columns that fieldpick knows get their usual names."""
    rows = [list(map(tidy, row)) for row in read_rows(file)]
    for first, header in enumerate(rows[:_TITLE_ROWS]):  # noqa: B007 (a title may stand above the header)
        words = list(map(plain, header))
        for name, spellings in _SPELLINGS.items():
            if word := next((word for word in spellings if word in words), None):
                header[words.index(word)] = name
        if sum(map(bool, header)) > 1 and any(set(key) <= set(header) for key in keys):
            break
    else:
        wanted = ", or ".join(" and ".join(f"`{name}`" for name in key) for key in keys)
        raise InputError(f"{file}: it needs a header with the columns {wanted}.")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{file}: two columns are called {twice[0]}. Rename one.")
    filled = ([*row, *[""] * len(header)] for row in rows[first + 1 :] if any(row))
    lines = [{name: cell for name, cell in zip(header, row, strict=False) if name} for row in filled]
    for name in {"plot", "treatment"} & {*header}:  # the commonest spelling stands for all
        spelt = {word.casefold(): word for word, _ in reversed(Counter(line[name] for line in lines).most_common())}
        for line in lines:
            line[name] = spelt[line[name].casefold()]
    return lines


def by_image(lines: Sequence[Line], paths: Sequence[Path]) -> list[list[Line]]:
    """For each path, the lines that name it: by its end, or by its name with no suffix."""
    named = defaultdict(list)
    for line in filter(lambda line: line["image"], lines):
        named[PurePosixPath(line["image"].replace("\\", "/").casefold()).parts].append(line)
    known = dict(named)
    if len({key[-1] for key in named}) == len(named) and len({path.name for path in paths}) == len(set(paths)):
        known = {key[-1:]: own for key, own in named.items()}  # the folders may be those of another machine

    def lines_of(path: Path) -> list[Line]:
        parts = PurePosixPath(tidy(path.as_posix()).casefold()).parts
        endings = (*(parts[start:] for start in range(len(parts))), (tidy(path.stem).casefold(),))
        return next((known[ending] for ending in endings if ending in known), [])

    return list(map(lines_of, paths))


class Design:
    """The table, ready to be joined to measurements by image, side or plot."""

    def __init__(self, file: Path, paths: Sequence[Path], *, plots: bool) -> None:
        """With `plots`, an image holds several."""
        self.file, self._lines = file, read_lines(file, ["image"], ["plot"])
        if not self._lines:
            raise InputError(f"{file}: it has a header, but no rows.")
        named = "image" in self._lines[0]
        if named and "plot" in self._lines[0] and not any(by_image(self._lines, paths)):  # such as a variety's `name`
            named, self._lines = (
                False,
                [{"name" if key == "image" else key: cell for key, cell in one.items()} for one in self._lines],
            )
        self.columns = [name for name in self._lines[0] if name not in ("image", "side")]
        self.sided = any(line.get("side") for line in self._lines)
        self._by_plot, self._used = "plot" in self.columns and (plots or not named), set[int]()
        self._images = dict(zip(paths, by_image(self._lines, paths), strict=True)) if named else None
        self._plots, seen = defaultdict(list), dict[tuple[str, ...], Line]()
        plot_of = {line["image"]: line["plot"] for line in self._lines if named and line.get("plot")}
        for line in self._lines:
            if named and not plots and line.get("plot") == "":  # a spreadsheet's merged cells name it once
                line["plot"] = plot_of.get(line["image"], "")
            if line.get("side", "").casefold() not in _SIDES:
                raise InputError(f"{file}: {line['side']} is no side. Write left or right.")
            line["side"] = _SIDES[line.get("side", "").casefold()]
            key = line.get("image", ""), line["plot"] if self._by_plot else "", line["side"]
            other = seen.setdefault(tuple(word.casefold() for word in key), line)
            if any(key) and any(other[name] != line[name] for name in self.columns):
                raise InputError(
                    f"{file}: {' '.join(filter(None, key))} has two rows that differ. Keep one, or tell them apart "
                    "by a column `image` or `side`."
                )
            self._plots[line.get("plot", "").casefold()].append(line)

    def joined(self, path: Path, plot: str, side: str | None = None) -> Line | None:
        """With no `side`, what both sides agree on."""
        lines = self._plots.get(plot.casefold(), []) if self._images is None else self._images[path]
        lines = [one for one in lines if not self._by_plot or one["plot"].casefold() == plot.casefold()]
        lines = [one for one in lines if side is None or one["side"] in (side, "")]
        self._used.update(map(id, lines))
        agreed = (name for name in self.columns if len({one[name] for one in lines}) == 1)
        return {name: lines[0][name] for name in agreed} if lines else None

    @property
    def unused(self) -> list[str]:
        return [one.get("image") or one.get("plot", "") for one in self._lines if id(one) not in self._used]
