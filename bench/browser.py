"""`fieldpick label` in a process of its own, and a real Chromium on its page."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CHROMIUM = os.environ.get("FIELDPICK_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def served(*arguments: object, cwd: Path | None = None, port: int = 0) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    command = [sys.executable, "-m", "fieldpick", "--json", *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield json.loads(process.stdout.readline())["url"], process
        finally:
            process.send_signal(signal.SIGTERM)


@contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


def on_screen(page: Any, x: float, y: float) -> tuple[float, float]:
    """Where a pixel of the open image is."""
    page.evaluate("new Promise(requestAnimationFrame)")
    picture = page.locator("#picture img").first
    box, width = picture.bounding_box(), picture.evaluate("image => parseFloat(image.style.width)")
    return box["x"] + x * box["width"] / width, box["y"] + y * box["width"] / width


def drag(page: Any, *points: tuple[float, float]) -> None:
    """Through these pixels of the open image."""
    first, *others = [on_screen(page, *point) for point in points]
    page.mouse.move(*first)
    page.mouse.down()
    for place in others:
        page.mouse.move(*place, steps=3)
    page.mouse.up()
