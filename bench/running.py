"""Running commands, with their time and memory."""

import json
import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any


class Run:
    """One part of a benchmark, with a project of its own."""

    def __init__(self, folder: Path, data: Path, quick: bool) -> None:
        folder.mkdir(parents=True)
        self.folder, self.data, self.quick = folder, data, quick
        self.peak_gb = 0.0
        self.seconds = 0.0  # of the last command, from outside its process

    def __call__(self, *arguments: object) -> dict[str, Any]:
        command = [sys.executable, "-m", "fieldpick", "--json", *map(str, arguments)]
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        self.seconds = round(time.perf_counter() - started, 3)
        if status:
            sys.exit(f"fieldpick {arguments[0]} failed.")
        self.peak_gb = max(self.peak_gb, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024))
        return json.loads(output)


def machine() -> dict[str, Any]:
    return {"system": platform.platform(), "cores": os.cpu_count(), "torch": version("torch")}
