"""Runs on a cluster. A run's folder goes out as bytes and comes back as bytes, so only the driver writes."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fieldpick.files import write_whole
from fieldpick.workflows.cluster import node_folder
from fieldpick.workflows.simulation.run import Field, Run
from fieldpick.workflows.spreading import Kit
from fieldpick.workflows.workspace import Workspace

type Files = dict[str, bytes]


def finish(space: Workspace, field: Field, work: Sequence[tuple[Run, list[int]]], title: str) -> None:
    assert space.cluster
    parcels = [(run, rounds, _packed(run.folder)) for run, rounds in work if not run.has(rounds[-1])]
    results = space.cluster.map(partial(_played, Kit.of(space), field), parcels, long=True, card=True)
    for folder, files in space.progress.track(results, title, len(parcels)):
        # A folder that is half old and half new would play on wrongly. With none, the run starts again.
        whole, old = (folder.with_name(f".{folder.name}.{state}") for state in ("new", "old"))
        for leftover in (whole, old):
            shutil.rmtree(leftover, ignore_errors=True)
        _unpack(files, whole)
        if folder.exists():
            folder.rename(old)
        whole.rename(folder)
        shutil.rmtree(old, ignore_errors=True)


def _played(kit: Kit, field: Field, parcels: Sequence[tuple[Run, list[int], Files]]) -> Iterator[tuple[Path, Files]]:
    settings = replace(field.settings, encoder=str(kit.encoder_folder()), precision=kit.precision, device="auto")
    for run, rounds, files in parcels:
        with tempfile.TemporaryDirectory() as scratch:
            _unpack(files, folder := Path(scratch))
            replace(run, folder=folder).reach(replace(field, settings=settings, cache=node_folder() / "cache"), rounds)
            yield run.folder, _packed(folder)


def _packed(folder: Path) -> Files:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        write_whole(folder / name, content)
