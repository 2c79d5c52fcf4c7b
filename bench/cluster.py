"""A Ray cluster of two nodes on loopback, and the rates of work on it."""

import os
import secrets
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any
from unittest.mock import patch

from bench.running import Run
from bench.trained import offer, trained, unseen


@contextmanager
def two_nodes(cores_each: int = 1) -> Iterator[str]:
    """Its address. Meanwhile this process and its children have the settings that keep Ray on loopback."""
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    quiet |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    quiet["RAY_USAGE_STATS_REPORT_URL"] = f"http://127.0.0.1:{free_port()}"  # a head reports that reports are off
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home, patch.dict(os.environ, quiet):
        # Without this file a head asks the clouds' metadata services where it runs, even with usage reports off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        command = [sys.executable, "-m", "bench.cluster", str(cores_each)]
        own = os.environ | {"HOME": home, "RAY_TMPDIR": home}
        with Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=own, cwd=Path(__file__).parents[1]) as keeper:
            assert keeper.stdout
            yield next(line for line in keeper.stdout if line.startswith("127.0.0.1:")).strip()


def _keep(cores_each: int) -> None:
    """Runs the nodes until its input closes. Each has a cache of its own, as on two machines."""
    from ray.cluster_utils import Cluster

    cluster, home = Cluster(), Path.home()
    for name in ("head", "other"):
        os.environ["XDG_CACHE_HOME"] = str(home / name)
        cluster.add_node(num_cpus=cores_each, include_dashboard=False)
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def rates(run: Run) -> dict[str, Any]:
    """The same commands here and on a cluster that has the same cores."""
    (here, _), pool = trained(run, "strawberry"), unseen(run, "strawberry")[::2]
    offer(run, here, *pool)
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

if __name__ == "__main__":
    _keep(int(sys.argv[1]))
