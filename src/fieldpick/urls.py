"""Files at fsspec URLs such as s3://bucket/field/a.jpg, and what is asked of files wherever they are."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, cast
from urllib.parse import unquote

from fieldpick.errors import InputError

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+]+://")
_SECRET = re.compile(r"[^/]*//[^/]*:(?!\d+/).*@|(?i:https?)://[^/]*@|.*\?.*=")
_FEW = 8  # files of one folder that are asked for singly; for more, it is listed


class Url(PurePosixPath):
    """Stands in for a `Path` wherever an image is only read. universal-pathlib's are too slow for a million."""

    def __str__(self) -> str:
        return super().__str__().replace(":/", "://", 1)

    @contextmanager
    def reached(self) -> Iterator[tuple[Any, str]]:
        """Its file system and its path there. An outage must stop the work, and not pass for a missing file."""
        import fsspec

        try:
            yield fsspec.url_to_fs(str(self), use_listings_cache=False)
        except FileNotFoundError as error:
            # The HTTP driver calls it a missing file when no server answers.
            if isinstance(cause := error.__cause__, OSError) and not isinstance(cause, FileNotFoundError):
                raise self._unreached(cause) from error
            raise
        except ImportError as error:
            extra = " For s3://, that is `pip install s3fs`." * (self.parts[0] == "s3:")
            raise InputError(f"{self}: its file system is not installed ({error}).{extra}") from error
        except Exception as error:  # each file system has errors of its own
            raise self._unreached(error) from error

    def _unreached(self, error: Exception) -> InputError:
        return InputError(f"{self}: cannot be reached ({error}). Check the address and your credentials.")

    def open(self, mode: str = "rb", buffering: int = -1) -> IO[bytes]:
        with self.reached() as (system, path):
            return system.open(path, "rb", block_size=1 << 22)

    def read_bytes(self) -> bytes:
        with self.reached() as (system, path):
            return system.cat_file(path)

    def exists(self) -> bool:
        return bool(_listing(self, itself=True))

    def files(self) -> list[Path]:
        """Those at or below it, in a fixed order and without hidden ones."""
        with self.reached() as (system, path):
            names = [name[len(path.rstrip("/")) :] for name in system.find(path) if name[-1] != "/"]
        if self.parts[0] in ("http:", "https:"):  # the names as they are on the server, where that is still a URL
            names = [name if re.search("[%#?]", unquote(name)) else unquote(name) for name in names]
        return [cast(Path, self / name.lstrip("/")) for name in sorted(names) if "/." not in name]


class Status(NamedTuple):
    size: int
    stamp: int  # changes when the file does


def is_url(text: str) -> bool:
    return "://" in text and bool(_SCHEME.match(text))


def located(text: str, start: Path) -> Path:
    """A URL, or a path from `start`."""
    return cast(Path, Url(text)) if is_url(text) else start / text


def typed(text: str) -> Path:
    """What a user means by a path or a URL."""
    text = text.removeprefix("file://")
    if is_url(text) and _SECRET.match(text):
        raise InputError("A URL with a password or a query would be stored. Put credentials in the environment.")
    return located(text, Path()) if is_url(text) else Path(text).expanduser().absolute()


def statuses(paths: Iterable[Path]) -> dict[Path, Status]:
    """Of those files that are there."""
    found, folders = dict[Path, Status](), defaultdict[Url, set[Url]](set)
    for path in paths:
        if isinstance(path, Url):
            folders[path.parent].add(path)
            continue
        try:
            status = path.stat()
        except FileNotFoundError, NotADirectoryError:
            continue
        found[path] = Status(status.st_size, status.st_mtime_ns)
    for folder, wanted in folders.items():
        listed = _files(_listing(folder)) if len(wanted) > _FEW else {}
        # Some listings, such as a web server's, give no sizes.
        listed |= _files(one for url in wanted if url.name not in listed for one in _listing(url, itself=True))
        found |= {cast(Path, url): _status(listed[url.name]) for url in wanted if url.name in listed}
    return found


def _listing(url: Url, *, itself: bool = False) -> list[dict[str, Any]]:
    with suppress(FileNotFoundError), url.reached() as (system, path):
        return [system.info(path)] if itself else system.ls(path, detail=True)
    return []


def _files(listing: Iterable[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {
        PurePosixPath(one["name"]).name: one for one in listing if one["type"] == "file" and one["size"] is not None
    }


def _status(details: dict[str, Any]) -> Status:
    stamp = next((details[key] for key in ("ETag", "etag", "mtime", "modify") if details.get(key)), "")
    return Status(details["size"], int(hashlib.sha256(str(stamp).encode()).hexdigest()[:15], 16))
