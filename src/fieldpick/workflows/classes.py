"""Class names in incoming labels: a new one and a misspelt one look alike, so the user decides."""

import difflib
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from fieldpick.errors import InputError
from fieldpick.files import tidy
from fieldpick.labels import IGNORE_LABEL, ImageLabels
from fieldpick.store import Store

MOST_CLASSES = 250


def declare(store: Store, new_classes: Sequence[str], rename: Mapping[str, str]) -> None:
    """Record what the user has said about names. A mapping holds for every later file too."""
    with store.atomic():
        for name in new_classes:
            if not name.strip() or name == IGNORE_LABEL:
                raise InputError(f"{name!r} cannot be the name of a class. Choose another.")
            store.labels.add_class(tidy(name))
        classes = store.labels.classes()
        if len(classes) > MOST_CLASSES:
            raise InputError(
                f"That makes {len(classes):,} classes; the limit is {MOST_CLASSES}. Merge some with --map."
            )
        for name, meaning in rename.items():
            if name in (meaning, IGNORE_LABEL):
                raise InputError(f"--map {name}={meaning}: map a name to another class.")
            if meaning not in (*classes, IGNORE_LABEL):
                raise InputError(
                    f"--map {name}={meaning}: there is no class {meaning!r}. "
                    f"The classes are: {', '.join(classes) or 'none yet'}. "
                    f"To make it one, add --new-class {shlex.quote(meaning)}."
                )
            store.labels.add_alias(name, meaning)
            classes = store.labels.classes()


def rename_classes(store: Store, names: Mapping[str, str]) -> None:
    """A class keeps its place under its new name, or is merged into the class that has that name."""
    for old, new in names.items():
        classes = store.labels.classes()
        if old not in classes:
            raise InputError(f"There is no class {old!r}. The classes are: {', '.join(classes) or 'none yet'}.")
        if not new.strip():
            raise InputError(f"{old!r} needs a new name after the =.")
        if new != old and (new in names or store.labels.aliases().get(new, old) != old):
            raise InputError(
                f"{new!r} is, or was, the name of another class, and stored labels still use it. Choose another."
            )
        if new not in classes and (near := [name for name in classes if name != old and _misspelling(new, name)]):
            raise InputError(
                f"{new!r} is one slip from the class {near[0]!r}. If it is another, first add it with --new-class."
            )
        if new != old:
            (store.labels.add_alias if new in (*classes, IGNORE_LABEL) else store.labels.rename_class)(old, new)


def admit(
    store: Store, listed: Sequence[str], incoming: Iterable[ImageLabels], notes: list[str], *, open_to_new: bool
) -> set[str]:
    """Make classes of the new names where that is safe, and return the names that need the user's word."""
    classes, aliases = store.labels.classes(), store.labels.aliases()
    counts = Counter(one.label for labels in incoming for one in labels.objects)
    new = [name for name in dict.fromkeys([*listed, *sorted(counts)]) if name not in (*classes, *aliases, IGNORE_LABEL)]
    if classes and not open_to_new:
        return set(new) & counts.keys()
    accepted: list[str] = []
    for name in sorted(new, key=lambda name: -counts[name])[: MOST_CLASSES + 1]:  # the commoner spelling wins
        # A name in a file's list of classes was declared once, not typed for each object.
        alike = _same_word if name in listed else _misspelling
        if not any(alike(name, other) for other in (*classes, *accepted)):
            accepted.append(name)
    if accepted:
        declare(store, [name for name in new if name in accepted], {})
        notes.append(f"New classes, from the labels: {', '.join(name for name in new if name in accepted)}.")
    return (set(new) - set(accepted)) & counts.keys()


def question(name: str, file: str, count: int, classes: Sequence[str], command: str) -> str:
    by_spelling = {plain(other): other for other in classes}
    guess = difflib.get_close_matches(plain(name), by_spelling, 1, 0.5)
    meaning = by_spelling[guess[0]] if guess else "CLASS"
    return (
        f"{file}{f' and {count - 1} more' if count > 1 else ''}: {name!r} is not a class here "
        f"(they are: {', '.join(classes)}). Nothing is lost; say what it is.\n"
        f"  Another name for a class:  fieldpick {command} --map {shlex.quote(f'{name}={meaning}')}\n"
        f"  A new class:               fieldpick {command} --new-class {shlex.quote(name)}"
    )


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def _same_word(name: str, other: str) -> bool:
    return plain(name) == plain(other)


def _misspelling(name: str, other: str) -> bool:
    """One slip apart. Numbered and lettered kinds, such as weed1 and weed2 or "type a" and "type b", are not."""
    one, two = plain(name), plain(other)
    if one == two:
        return True
    marks = [re.findall(r"\d+|(?<![^\W_])\w(?![^\W_])", text.casefold()) for text in (name, other)]
    if marks[0] != marks[1] or max(len(one), len(two)) < 4:
        return False
    shared = sum(block.size for block in difflib.SequenceMatcher(None, one, two).get_matching_blocks())
    return max(len(one), len(two)) - shared <= 1
