"""Zips. What is in one can neither leave its folder nor fill the disk."""

import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath

from fieldpick.errors import InputError
from fieldpick.images.identity import file_digest

_MOST_FILES = 1_000_000
_MOST_GROWTH = 200  # times the zip's size, once the content passes _SMALL
_SMALL = 100_000_000


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def unpacked_place(archive: Path, parent: Path) -> Path:
    """Named by content, so that one zip is unpacked once."""
    return parent / file_digest(archive)[:12]


def unpack(archive: Path, folder: Path) -> None:
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        with zipfile.ZipFile(archive) as source:
            _check(archive, source.infolist(), shutil.disk_usage(partial).free)
            for entry in source.infolist():
                entry.filename = entry.filename.replace("\\", "/")
                source.extract(entry, partial)  # a link becomes a plain file, and reading stops at the declared size
        partial.rename(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise InputError(f"{archive}: cannot be unpacked ({error}). Copy it again, or unpack it yourself.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _check(archive: Path, entries: list[zipfile.ZipInfo], free: int) -> None:
    total = sum(entry.file_size for entry in entries)
    if len(entries) > _MOST_FILES or total > max(_SMALL, _MOST_GROWTH * archive.stat().st_size):
        raise InputError(
            f"{archive}: {len(entries):,} files that grow to {total / 1e6:,.0f} MB, "
            "over the limit of a million files or "
            f"{_MOST_GROWTH} times a zip's size. If you trust it, unpack it yourself."
        )
    if total > free:
        raise InputError(f"{archive}: unpacked it takes {total / 1e9:.1f} GB, more than is free. Make room.")
    for entry in entries:
        name = PureWindowsPath(entry.filename)
        if name.anchor or ".." in name.parts:
            raise InputError(
                f"{archive}: {entry.filename!r} would land outside its folder. Make the zip again without it."
            )


def pack(folder: Path, archive: Path) -> None:
    partial = archive.with_name(f".{archive.name}.partial")
    with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target:
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            packed = file.suffix.lower() in (".jpg", ".jpeg", ".png")
            target.write(file, PurePosixPath(file.relative_to(folder)), zipfile.ZIP_STORED if packed else None)
    partial.replace(archive)
