"""The real Label Studio, as scripts/label-studio installs it, on loopback."""

import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx2 as httpx

VENV = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fieldpick" / "label-studio"
_MIGRATED = VENV / "migrated.sqlite3"  # making the tables is most of a first start
_OFFLINE = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
}


@contextmanager
def running(folder):
    """Yields a client that is signed in with a legacy key."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    key, log = secrets.token_hex(20), folder / "server.log"
    database = folder / "label_studio.sqlite3"
    if _MIGRATED.exists():
        shutil.copy(_MIGRATED, database)
    account = {"USERNAME": f"{secrets.token_hex(4)}@example.com", "PASSWORD": secrets.token_hex(8), "USER_TOKEN": key}
    # Nothing else is inherited, so that a developer's own database and settings stay out of it.
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **_OFFLINE}
    environment |= {f"LABEL_STUDIO_{name}": value for name, value in account.items()}
    command = [VENV / "bin" / "label-studio", "start", "--no-browser", "--enable-legacy-api-token"]
    command += ["--internal-host", "127.0.0.1", "--port", str(port), "--data-dir", folder]
    headers = {"Authorization": f"Token {key}"}
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=environment, cwd=folder, stdout=output, stderr=output) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120, trust_env=False) as client,
    ):
        try:
            _wait(client, process, log)
            if not _MIGRATED.exists():
                _keep(database)
            yield client
        finally:
            process.kill()


def _keep(database):
    partial = _MIGRATED.with_suffix(f".{os.getpid()}")
    with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(partial)) as copy:
        source.backup(copy)
    partial.replace(_MIGRATED)


def _wait(client, process, log):
    deadline = time.monotonic() + 600
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            client.get("/health").raise_for_status()
            return
        time.sleep(0.5)
    raise RuntimeError(f"Label Studio did not start:\n{log.read_text()[-3000:]}")
