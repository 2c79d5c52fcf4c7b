import sqlite3
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import image_labels, photo
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldpick import InputError, Project
from fieldpick.images.photo import inspect
from fieldpick.labels import ImageLabels, Stroke
from fieldpick.store import STORE_FILE, Store
from fieldpick.store.codec import decode, encode


def store_with_image(folder):
    store, path = Store(Path(folder)), photo(Path(folder, "a.jpg"))
    return store, store.images.note(inspect(path), path.stat().st_size)[0]


@given(image_labels, st.booleans())
def test_the_codec_loses_nothing(labels, class_map):
    labels = replace(
        labels,
        class_map=class_map,
        tags={"rain": True},
        strokes=(Stroke("row", (1, 2.5), False),),
        extra={"labelme": {"plot": [7, None]}},
    )
    assert decode(encode(labels)) == labels


@settings(max_examples=15)
@given(st.lists(image_labels, min_size=1, max_size=4))
def test_every_version_is_kept_and_the_last_counts(versions):
    with tempfile.TemporaryDirectory() as folder:
        store, id = store_with_image(folder)
        for labels in versions:
            for one in labels.objects:
                store.labels.add_class(one.label)
            store.labels.save(id, labels, "test")
        store.close()
        store = Store(Path(folder))
        assert store.labels.history(id) == versions
        assert store.labels.current() == {id: versions[-1]}
        assert sum(store.labels.object_counts().values()) == len(versions[-1].targets)
        store.close()


@pytest.mark.parametrize("statement", ["UPDATE versions SET labels = ''", "DELETE FROM versions"])
def test_the_file_itself_refuses_to_lose_a_label(tmp_path, statement):
    store, id = store_with_image(tmp_path)
    store.labels.save(id, ImageLabels(64, 48), "test")
    with pytest.raises(sqlite3.IntegrityError, match="never"):
        sqlite3.connect(tmp_path / STORE_FILE).execute(statement)


def test_a_transaction_is_all_or_nothing(tmp_path):
    store, id = store_with_image(tmp_path)
    with pytest.raises(KeyboardInterrupt), store.atomic():
        store.labels.save(id, ImageLabels(64, 48), "test")
        raise KeyboardInterrupt
    assert not store.labels.history(id) and store.images.counts() == {("pool", "unlabelled"): 1}


def test_a_later_migration_runs_once_on_an_older_file(tmp_path, monkeypatch):
    from fieldpick.store import database

    store, id = store_with_image(tmp_path)
    store.labels.save(id, ImageLabels(64, 48), "test")
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, "CREATE TABLE later (id);"))
    for _ in range(2):
        assert Store(tmp_path).labels.current() == {id: ImageLabels(64, 48)}
    monkeypatch.undo()
    with pytest.raises(InputError, match="newer fieldpick"):
        Store(tmp_path)


def test_a_damaged_or_missing_store_is_not_replaced(project):
    (project.path / STORE_FILE).write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="Restore it"):
        Project(project.path)
    (project.path / STORE_FILE).unlink()
    with pytest.raises(InputError, match="Restore it"):
        Project(project.path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cache = 3", "no setting is called cache"),
        ("cache_gb = -1", "cache_gb is -1"),
        ('device = "tpu"', "cuda"),
        ("=", "TOML"),
    ],
)
def test_a_bad_setting_is_named(project, text, cause):
    (project.path / "fieldpick.toml").write_text(text)
    with pytest.raises(InputError, match=f"fieldpick.toml.*{cause}"):
        Project(project.path)
