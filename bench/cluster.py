"""A Ray cluster of two nodes on loopback, and the rates of work on it."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from bench.running import Run, configure
from bench.trained import trained, unseen

_READY = "Ray runtime started"


@contextmanager
def two_nodes(cores_each: int = 1) -> Iterator[str]:
    """Its address. Meanwhile this process and its children have the settings that keep Ray on loopback."""
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)))
        # Without this file a head asks the clouds' metadata services where it runs, even with usage reports off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        stack.enter_context(patch.dict(os.environ, quiet))
        address = f"127.0.0.1:{(port := free_port())}"
        head = "--head", f"--port={port}", "--include-dashboard=false", "--disable-usage-stats", f"--temp-dir={home}"
        for name, words in {"head": head, "other": (f"--address={address}",)}.items():
            own = {"HOME": str(home), "XDG_CACHE_HOME": str(home / name), "PYTHONUNBUFFERED": "1"}
            sizes = f"--num-cpus={cores_each}", "--object-store-memory=500000000"
            command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--node-ip-address=127.0.0.1"]
            log = stack.enter_context((home / f"{name}.log").open("w+"))
            node = subprocess.Popen([*command, *words, *sizes], env=os.environ | own, stdout=log, stderr=log, cwd=home)
            stack.enter_context(node)
            stack.callback(node.terminate)
            while _READY not in (said := Path(log.name).read_text()):
                if node.poll() is not None:
                    raise RuntimeError(said)
                time.sleep(0.1)
        yield address


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def rates(run: Run) -> dict[str, Any]:
    """The same commands here and on a cluster that has the same cores."""
    (here, _), pool = trained(run, "strawberry"), unseen(run, "strawberry")
    run("-C", here, "add", *pool, "--no-labels", "--split", "pool")
    configure(here, shortlist="all")
    there, result, picks = shutil.copytree(here, run.folder / "there"), {"images": len(pool)}, []
    with two_nodes(max(1, (os.cpu_count() or 2) // 2)) as address:
        for name, project, ray in (("local", here, ()), ("ray", there, ("--ray", address))):
            for job in ("first_look", "rescore"):
                picks.append([one["path"] for one in run("-C", project, "pick", 20, "--split", "pool", *ray)["images"]])
                result[f"{name}_{job}_seconds"] = run.seconds
            run("-C", project, "predict", *pool, "--out", name, "--to", "coco", *ray)
            result[f"{name}_predict_seconds"] = run.seconds
    return result | {"same_picks": picks[:2] == picks[2:]}


PARTS = {"strawberry": rates}
