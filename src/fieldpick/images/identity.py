"""What tells one image from another: its exact content, and its look."""

import hashlib
from pathlib import Path

import cv2
import numpy as np


def digest_of(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def fingerprint(rgb: np.ndarray) -> int:
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (32, 32), interpolation=cv2.INTER_AREA)
    waves = cv2.dct(grey.astype(np.float32))[:8, :8].ravel()[1:]
    return int.from_bytes(np.packbits(waves > np.median(waves)).tobytes()) >> 1
