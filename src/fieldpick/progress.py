"""How long work tells a front end where it stands."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


class Progress:
    """Shows nothing. A front end overrides `task` and `say`."""

    @contextmanager
    def task(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        """Yield a function to call with how much of `total` is done."""
        yield lambda done: None

    def say(self, message: str) -> None:
        """Something worth knowing before the work ends."""

    def track[T](self, items: Iterable[T], title: str, total: int) -> Iterator[T]:
        with self.task(title, total) as reach:
            for done, item in enumerate(items, 1):
                yield item
                reach(done)


SILENT = Progress()
