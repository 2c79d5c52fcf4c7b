"""Files that try to reach outside their folder, or to take all the memory."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib

import pytest
from helpers import labelme, photo, shape

from fieldpick import InputError, convert

CAPPED = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_DATA, (600_000_000,) * 2)
from fieldpick.cli import main
main(sys.argv[1:])
"""


def zipped(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def nothing_in(project):
    return not project.status().splits and not project.classes and not list(project.path.glob("imports/*"))


@pytest.mark.parametrize(
    "name", ["../escaped.jpg", "a/../../../escaped.jpg", "..\\escaped.jpg", "/escaped.jpg", "C:/escaped.jpg"]
)
def test_a_zip_cannot_write_outside_its_folder(project, tmp_path, name):
    with pytest.raises(InputError, match="outside its folder"):
        project.add(zipped(tmp_path / "a.zip", {"fine.jpg": photo(tmp_path / "p.jpg").read_bytes(), name: "x"}))
    assert nothing_in(project) and not list(tmp_path.rglob("escaped*"))


def test_a_link_in_a_zip_is_not_followed(project, tmp_path):
    link = zipfile.ZipInfo("link.jpg")
    link.external_attr = 0o120777 << 16
    with pytest.raises(InputError, match=r"a\.zip/link\.jpg: not a JPEG"):
        project.add(zipped(tmp_path / "a.zip", {link: str(photo(tmp_path / "private.jpg"))}))


@pytest.mark.parametrize("absolute", [False, True])
def test_a_label_file_can_neither_read_nor_write_outside(project, tmp_path, absolute):
    private = photo(tmp_path / "private.jpg")
    name = str(private) if absolute else "../private.jpg"
    content = {"images": [{"id": 1, "file_name": name, "width": 64, "height": 48}], "categories": [], "annotations": []}
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="not there"):
        project.add(tmp_path / "in")
    convert(tmp_path / "in", tmp_path / "out", "labelme")
    assert sorted(file.name for file in (tmp_path / "out").glob("[!.]*")) == ["labels.txt", "private.json"]
    assert not (tmp_path / "private.json").exists()


def huge_png():
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 0, 0, 0, 0))
        + chunk(b"IDAT", b"")
    )


def coco_mask(side, counts):
    annotation = {"image_id": 1, "category_id": 1, "segmentation": {"size": [side, side], "counts": counts}}
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.jpg"}],
            "categories": [{"id": 1, "name": "a"}],
            "annotations": [annotation],
        }
    )


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
BOMBS = {
    "deep.json": ("[" * 200_000, "nested too deeply"),
    "nested.json": ('{"shapes": [], "x": ' + "[" * 200 + "1" + "]" * 200 + "}", "nested over 32"),
    "deep.xml": ("<annotation>" * 200_000, "nested too deeply"),
    "laughs.xml": (f'<!DOCTYPE a [<!ENTITY e0 "ha">{ENTITIES}]><annotation>&e9;</annotation>', "XML entities"),
    "outside.xml": ('<!DOCTYPE a [<!ENTITY x SYSTEM "a.json">]><annotation>&x;</annotation>', "XML entities"),
    "wide.json": (coco_mask(100_000, [0, 10**10]), "150 megapixels"),
    "short.json": (coco_mask(10_000, [0, 2**62, 2**62, 2**62, 2**62, 10**8]), "runs add up"),
    "b_mask.png": (huge_png(), "150 megapixels"),
}


@pytest.mark.parametrize("name", [*BOMBS, "bomb.zip"])
def test_a_bomb_is_refused_within_600_mb_and_changes_nothing(project, tmp_path, name):
    labelme(photo(tmp_path / "in" / "a.jpg"), shape())
    content, cause = BOMBS.get(name, (None, "200 times"))
    file = tmp_path / "in" / name
    if content is None:
        zipped(file, {"zeros.jpg": bytes(120_000_000)})
    else:
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    command = [sys.executable, "-c", CAPPED, "-C", project.path, "add", tmp_path / "in", file]
    ending = subprocess.run(command, capture_output=True, text=True)
    assert ending.returncode == 2 and name in ending.stderr and cause in ending.stderr, ending.stderr
    assert nothing_in(project)


def test_a_file_name_stays_text_in_a_spreadsheet(tmp_path):
    convert(labelme(photo(tmp_path / "in" / "=1+1.jpg"), shape()), tmp_path / "out", "via-csv")
    assert "\n'=1+1.jpg," in (tmp_path / "out" / "via_region_data.csv").read_text()
    convert(tmp_path / "out", tmp_path / "back", "labelme")
    assert (tmp_path / "back" / "=1+1.jpg").exists()
