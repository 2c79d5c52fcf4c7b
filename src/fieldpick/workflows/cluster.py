"""A Ray cluster that runs a function over chunks of items. It is joined on first use, and never started here."""

import logging
import os
import pickle
import re
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from fieldpick.errors import FieldpickError, InputError

_CHUNK = 128
_START = "Start one with `ray start --head`, and give the address that it prints."


class Cluster:
    def __init__(self, address: str) -> None:
        from importlib.util import find_spec

        if not find_spec("ray"):
            raise InputError('--ray needs the extra `ray`. Run `pip install "ray[data]"`.')
        named = re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)
        if address != "auto" and not (named and int(named[2]) < 2**16):
            raise InputError(f"--ray {address}: write HOST:PORT or auto, on a machine of the cluster. {_START}")
        try:
            if named:  # Ray would keep trying for many minutes
                socket.create_connection((named[1], int(named[2])), timeout=5).close()
        except OSError as error:
            raise InputError(f"--ray {address}: no cluster answers there ({error}). {_START}") from error
        self._address = address

    def map[T, R](
        self, job: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T], *, long: bool = False, card: bool = False
    ) -> Iterator[R]:
        """What `job` gives, in the order of `items`. Ray runs a chunk again if its worker dies.

        `long` items go singly, and come back as they finish. With `card`, each chunk has a GPU if the cluster has any.
        """
        if not items:
            return
        ray = self._ray
        resources = ray.cluster_resources()
        cards = resources.get("GPU", 0) * card
        share = len(items) // int(4 * (cards or resources.get("CPU", 1)))
        chunk = 1 if long else max(1, min(_CHUNK * (8 if cards else 1), share))
        ray.data.DataContext.get_current().execution_options.preserve_order = not long
        rows = [{"items": pickle.dumps(items[start : start + chunk])} for start in range(0, len(items), chunk)]
        try:
            work = ray.data.from_items(rows, override_num_blocks=len(rows))
            done = work.map(_run, fn_kwargs={"job": [ray.put(job)]}, num_cpus=1, num_gpus=min(cards, 1))
            for row in done.iter_rows():
                if isinstance(results := pickle.loads(row["results"]), FieldpickError):
                    raise results
                yield from results
        except ray.exceptions.RayError as error:
            raise InputError(
                f"--ray {self._address}: the work failed ({str(error).strip().splitlines()[-1][:300]}). "
                "Every machine needs this version of fieldpick, and the images at the same paths."
            ) from error

    @cached_property
    def _ray(self) -> Any:
        import ray.data

        try:
            if not ray.is_initialized():
                ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError) as error:
            raise InputError(f"--ray {self._address}: cannot join the cluster ({error}). {_START}") from error
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        return ray


def node_folder() -> Path:
    """Where a worker keeps weights and features. The project's folder is the driver's alone."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fieldpick", "ray")


def _run(row: dict[str, bytes], job: list[Any]) -> dict[str, bytes]:
    import ray

    try:
        return {"results": pickle.dumps(list(ray.get(job[0])(pickle.loads(row["items"]))))}
    except FieldpickError as error:
        return {"results": pickle.dumps(error)}
