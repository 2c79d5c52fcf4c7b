"""Running commands, with their time and memory."""

import json
import multiprocessing
import os
import platform
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fieldpick.settings import Settings


class Run:
    """One part of a benchmark, with a project of its own."""

    def __init__(self, folder: Path, data: Path, quick: bool) -> None:
        folder.mkdir(parents=True)
        self.folder, self.data, self.quick = folder, data, quick
        self.peak_gb = 0.0
        self.seconds = self.gb = 0.0  # of the last command, from outside its process

    def __call__(self, *arguments: object) -> dict[str, Any]:
        command = [sys.executable, "-m", "fieldpick", "--json", *map(str, arguments)]
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        self.seconds, self.gb = round(time.perf_counter() - started, 3), peak_gb(usage)
        if status:
            sys.exit(f"fieldpick {arguments[0]} failed.")
        self.peak_gb = max(self.peak_gb, self.gb)
        return json.loads(output)

    def cost(self, *arguments: object) -> dict[str, float]:
        self(*arguments)
        return {"seconds": self.seconds, "gb": self.gb}


def apart[T](function: Callable[..., T], *arguments: object) -> T:
    """In a process of its own. This one must stay small, since a command's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gb(usage: resource.struct_rusage | None = None) -> float:
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return round(usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024), 2)


def configure(project: Path, **settings: Any) -> None:
    replace(Settings.read(project / "fieldpick.toml"), **settings).write(project / "fieldpick.toml")


def machine() -> dict[str, Any]:
    return {"system": platform.platform(), "cores": os.cpu_count(), "torch": version("torch")}
