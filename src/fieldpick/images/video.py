"""Frames of videos, known by file and time. None is written out until it is picked."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from fieldpick.errors import ImageError
from fieldpick.images import Frame, ImageRef, Inspection, Sampling
from fieldpick.images.identity import digest_of, file_digest, fingerprint
from fieldpick.progress import Progress

# Not playlists, which FFmpeg would follow to other files and hosts.
_CONTAINERS = "mov,mp4,avi,matroska,webm,mpegts,mpeg"
_PLAYED_THROUGH = 3  # seconds; to a frame further on, a seek is quicker
_MOST_OPEN = 8


class _Playhead(NamedTuple):
    path: Path
    seconds: float
    player: Generator[np.ndarray, Frame]


_lock, _idle, _keepers = RLock(), list[_Playhead](), list[object]()


def frames(path: Path, sampling: Sampling, progress: Progress) -> list[Inspection]:
    """The first frame of every `sampling.every` seconds."""
    found, last, start = [], -1, None
    with (
        _opened(path) as (container, stream),
        progress.task(f"Reading {path.name}", (container.duration or 1) / 1e6) as reach,
    ):
        content, stream.codec_context.thread_type = file_digest(path), "AUTO"
        for frame in container.decode(stream):
            if frame.pts is None:
                continue
            start = frame.time if start is None else start
            seconds = round(frame.time - start, 3)
            if (turn := int(seconds / sampling.every + 1e-6)) > last:
                last, size = turn, (frame.width, frame.height)[:: -1 if frame.rotation % 180 else 1]
                image = ImageRef(path, digest_of(f"{content}@{frame.pts}"), size[0], size[1], Frame(frame.pts, seconds))
                found.append(
                    Inspection(image, 1, fingerprint(_upright(frame, width=64, height=64, interpolation="AREA")))
                )
                reach(seconds)
    if not found:
        raise ImageError(f"{path}: it has no frame with a time stamp. Save it again as MP4.")
    return found


@contextmanager
def kept_open() -> Iterator[None]:
    """Meanwhile, a video plays on from one wanted frame to the next. A seek decodes all since a key frame anew."""
    _keepers.append(None)
    try:
        yield
    finally:
        with _lock:
            _keepers.pop()
            _close_spare()


def decode(path: Path, wanted: Frame) -> np.ndarray:
    with _lock:
        near = [one for one in _idle if one.path == path and 0 < wanted.seconds - one.seconds <= _PLAYED_THROUGH]
        if head := max(near, key=lambda one: one.seconds, default=None):
            _idle.remove(head)
    player = head.player if head else _player(path, wanted)
    pixels = player.send(wanted) if head else next(player)
    with _lock:
        _idle.append(_Playhead(path, wanted.seconds, player))
        _close_spare()
    return pixels


def _close_spare() -> None:
    while len(_idle) > _MOST_OPEN * bool(_keepers):
        _idle.pop(0).player.close()


def _player(path: Path, wanted: Frame) -> Generator[np.ndarray, Frame]:
    """The frame, and then each later one that is sent."""
    with _opened(path) as (container, stream):
        for back in (0, 2, 30, None):  # some containers land after the frame that was asked for
            stamp = wanted.stamp - int((wanted.seconds + 1 if back is None else back) / stream.time_base)
            container.seek(max(0, stamp), stream=stream)
            for frame in container.decode(stream):
                if frame.pts == wanted.stamp:
                    wanted = yield _upright(frame)
                elif frame.pts is not None and frame.pts > wanted.stamp + 1 / stream.time_base:
                    break
    raise ImageError(f"{path}: the frame at {wanted.seconds:g} s is gone. Put the original video back.")


def _upright(frame: Any, **size: Any) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24", **size), round(frame.rotation / 90)))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options={"format_whitelist": _CONTAINERS}) as container,
        ):
            yield container, container.streams.video[0]
    except FileNotFoundError as error:
        raise ImageError(f"{path}: no such file. If it has moved, `fieldpick add` its new folder.") from error
    except (av.FFmpegError, IndexError, OSError) as error:
        raise ImageError(f"{path}: cannot be read as a video ({error}). Copy it again from its source.") from error
