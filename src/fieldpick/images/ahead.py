"""Decoding beside compute."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

THREADS = min(os.cpu_count() or 1, 16)


def ahead[T, R](function: Callable[[T], R], items: Iterable[T], lead: int = min(THREADS, 8)) -> Iterator[R]:
    """`map` on threads that stay only `lead` items in front, so memory does not grow with the job."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(min(THREADS, lead)) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > lead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
