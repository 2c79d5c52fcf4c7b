"""`measure`, on labels and on predictions."""

import csv
import json
import zipfile

import numpy as np
import pytest
import rasterio
from helpers import labelme, photo, shape
from PIL import Image
from rasterio.warp import transform

from bench.ears import PART, WHOLE, draw_ears
from fieldpick import InputError, Project

EARS = [(0.3, 0.7), (1.0, 0.0), (0.5, 0.5), (0.2,), (0.8, 0.1), (0.6, 0.1)]
PAIR = {"part": PART, "whole": WHOLE}


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def numbers(rows, name):
    return [float(row[name]) if row[name] else None for row in rows]


def square(label, left, top, right, bottom, **others):
    return shape(label, ((left, top), (right, top), (right, bottom), (left, bottom)), **others)


@pytest.fixture
def ears(project, tmp_path):
    ratios = draw_ears(tmp_path / "ears", EARS)
    project.add(tmp_path / "ears")
    return ratios


def test_slanted_overlapping_ears_get_their_own_ratio_and_side(project, ears, tmp_path, cli):
    out = tmp_path / "ears.csv"
    words = "-C", project.path, "measure", tmp_path / "ears", "--out", out, "--labels", "--part", "Bare Cob"
    result = cli(*words, "--whole", WHOLE, "--per", "object", "--sides", "--overlays", "--json")
    rows = table(out)
    assert numbers(rows, "ratio") == pytest.approx([one for own in ears.values() for one in own], abs=0.01)
    assert numbers(rows, "ratio")[2:4] == [1, 0] and [row["side"] for row in rows[4:7]] == ["left", "right", ""]
    assert result["not_two"] == [list(ears)[3]] and len(list((tmp_path / "ears-overlays").glob("*.jpg"))) == 6
    assert "exactly two" in cli(*words, "--whole", WHOLE, "--sides")
    assert [row["more"] for row in table(out)] == ["right", "left", "equal", "", "left", "left"]
    assert "either --whole" in cli(*words, code=2)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: ("Trial 7\r\n\r\n" + text.upper().replace(",", ";").replace("\n", "\r\n")).encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").replace(".png", "").replace("left", "L").encode("utf-16"),
    ],
)
def test_a_blinded_treatment_joins_on_image_and_side(project, ears, tmp_path, save):
    lines = [
        f"{name},{side},{'gmo' if (side == 'left') == (row in (0, 2)) else 'plain'},p{min(row, 4)},=1+1"
        for row, name in enumerate(ears)
        for side in ("left", "right")
    ]
    (tmp_path / "key.csv").write_bytes(save("\n".join(["image,side,treatment,plot,remark", *lines])))
    result = project.measure([], tmp_path / "out", labels=True, join=tmp_path / "key.csv", **PAIR)
    (contrast,), rows = result.contrasts, table(tmp_path / "out/objects.csv")
    assert [row["treatment"].lower() for row in rows[:4]] == ["gmo", "plain", "plain", "gmo"] and not rows[6][
        "treatment"
    ]
    assert (contrast.test, contrast.plots) == ("paired", (4, 4)) and contrast.means[0] < contrast.means[1]
    assert "'=1+1" in rows[0].values() and len(table(tmp_path / "out/groups.csv")) == 9


def test_bad_tables_and_other_peoples_files_are_refused(project, ears, tmp_path):
    file, name = tmp_path / "key.csv", next(iter(ears))
    faults = {
        "a,b\n1,2": "needs a header",
        "image,plot\nother.png,1": "none of its rows",
        f"image,plot\n{name},1\n{name},2": "two rows that differ",
        f"image,side\n{name},top": "no side",
    }
    for text, cause in faults.items():
        file.write_text(text)
        with pytest.raises(InputError, match=cause):
            project.measure([], tmp_path / "out.csv", labels=True, join=file, **PAIR)
    with pytest.raises(InputError, match="came from elsewhere"):
        project.measure([], file, labels=True)
    with pytest.raises(InputError, match="no model yet"):
        project.measure([], tmp_path / "out.csv")
    assert file.read_text() == text and not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("task", ["instance", "semantic"])
def test_both_ways_of_labelling_and_nothing_found(tmp_path, task):
    spot, files = square("spot", 10, 10, 20, 30), [photo(tmp_path / f"in/{row}.png", row) for row in range(5)]
    labelme(files[0], square("leaf", 10, 10, 50, 30), spot)
    labelme(files[1], square("rest", 20, 10, 50, 30), spot)
    labelme(files[2], spot)
    labelme(files[3], flags={"reviewed": True})
    project = Project.init(tmp_path / "farm", task)
    project.add(tmp_path / "in", empty="labelled")
    for per in ("image", "object"):
        for other, row in (({"whole": "leaf"}, 0), ({"rest": "rest"}, 1)):
            project.measure([files[row], files[2]], tmp_path / "a.csv", per=per, labels=True, part="spot", **other)
            assert numbers(table(tmp_path / "a.csv"), "ratio") == [0.25, 1]
    result = project.measure(
        [files[3], photo(tmp_path / "new.png", 9)], tmp_path / "a.csv", labels=True, part="spot", whole="leaf"
    )
    assert [(row["ratio"], row["reason"]) for row in table(tmp_path / "a.csv")] == [
        ("", "neither leaf nor spot was found"),
        ("", "it has no labels"),
    ]
    assert result.empty == 2


def test_counts_cover_units_colour_and_the_border(project, tmp_path):
    pixels = np.zeros((50, 100, 3), np.uint8)
    pixels[10:20, 10:40] = 10, 200, 30
    Image.fromarray(pixels).save(file := tmp_path / "a.png")
    labelme(file, square("-crop", 10, 10, 40, 20), square("weed", 30, 10, 50, 20), square("weed", 90, 40, 100, 50))
    project.add(file)
    project.measure(file, tmp_path / "all.zip", labels=True, scale="2mm")
    zipfile.ZipFile(tmp_path / "all.zip").extractall(tmp_path / "all")
    (image,), objects = table(tmp_path / "all/images.csv"), table(tmp_path / "all/objects.csv")
    assert [image[name] for name in ("count", "count_weed", "cover", "area_weed", "unit")] == [
        "3",
        "2",
        "0.1",
        "1200",
        "mm",
    ]
    assert [objects[0][name] for name in ("class", "area", "length", "width", "green")] == [
        "'-crop",
        "1200",
        "60",
        "20",
        "200",
    ]
    assert numbers(objects, "cut") == [0, 0, 1] and table(tmp_path / "all/groups.csv")[0]["cover"] == "0.1"


def test_two_folders_with_the_same_names(project, tmp_path):
    for seed, folder in enumerate(("may", "june")):
        labelme(photo(tmp_path / folder / "a.png", seed), shape())
        project.add(tmp_path / folder)
    assert project.measure([tmp_path / "may", tmp_path / "june"], tmp_path / "a.csv", labels=True).images == 2
    assert [row["image"] for row in table(tmp_path / "a.csv")] == ["may/a.png", "june/a.png"]


class Green:
    """A model that finds what is green."""

    classes, task = ("crop",), "instance"

    def predict(self, pixels):
        import cv2

        count, numbers, boxes, _ = cv2.connectedComponentsWithStats((pixels[..., 1] > 150).astype(np.uint8))
        edges = np.hstack([boxes[1:, :2], boxes[1:, :2] + boxes[1:, 2:4]])
        masks = numbers == np.arange(1, count)[:, None, None]
        return {"boxes": edges, "labels": np.zeros(count - 1, int), "scores": np.full(count - 1, 0.9), "masks": masks}


@pytest.mark.parametrize(
    ("system", "origin", "stretch"), [("EPSG:32632", (5e5, 53e5), 0.9996), ("EPSG:3857", (0, 8399738), 1.997)]
)
def test_plots_on_a_mosaic_are_in_metres_on_the_ground(project, tmp_path, system, origin, stretch):
    pixels = np.full((3, 300, 600), 60, np.uint8)
    for left in (40, 240, 400):
        pixels[1, 100:140, left : left + 30] = 220
    pixels[:, :, 430:] = 0
    place = rasterio.Affine(0.01, 0, origin[0], 0, -0.01, origin[1])
    with rasterio.open(
        tmp_path / "m.tif", "w", "GTiff", 600, 300, 3, system, place, "uint8", 0, photometric="RGB"
    ) as file:
        file.write(pixels)

    def plot(name, left, right):
        ring = [place @ corner for corner in ((left, 0), (right, 0), (right, 300), (left, 300), (left, 0))]
        ring = np.transpose(transform(system, "OGC:CRS84", *np.transpose(ring))).tolist()
        return {
            "type": "Feature",
            "properties": {"Plot_ID": name},
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }

    (tmp_path / "plots.geojson").write_text(
        json.dumps({"features": [plot(1, 0, 300), plot(2, 300, 600), plot(3, 500, 600)]})
    )
    (tmp_path / "key.csv").write_text("Plot,Treatment,Date\n1,wet,3.5.2026\n2,dry,3.5.2026")
    project.edit_classes(new_classes=["crop"])
    given = {"plots": tmp_path / "plots.geojson", "join": tmp_path / "key.csv", "window": 256, "model": Green()}
    project.measure(tmp_path / "m.tif", tmp_path / "out", overlays=True, **given)
    plots, objects = table(tmp_path / "out/images.csv"), table(tmp_path / "out/objects.csv")
    assert [(row["plot"], row["treatment"], row["count"]) for row in plots] == [
        ("1", "wet", "2"),
        ("2", "dry", "1"),
        ("3", "", ""),
    ]
    assert numbers(plots[:2], "cover") == pytest.approx([2400 / 90_000, 1200 / 39_000], rel=1e-4)
    assert numbers(objects, "area") == pytest.approx([0.12 / stretch**2] * 3, rel=0.003)
    project.measure(tmp_path / "m.tif", tmp_path / "whole.csv", model=Green())
    assert numbers(table(tmp_path / "whole.csv"), "cover") == pytest.approx([3600 / 129_000], rel=1e-4)
    assert numbers(objects, "cut") == [0, 0, 1] and float(objects[0]["map_x"]) == pytest.approx(origin[0] + 0.55)


class Generous:
    """It knows the drawn ears by their colours, and makes every bare cob too large."""

    classes, task = (WHOLE, PART), "instance"

    def predict(self, pixels):
        import cv2

        whole = cv2.blur(pixels[..., 0], (3, 3)) > 150
        part = cv2.dilate((whole & (cv2.blur(pixels[..., 2], (3, 3)) > 120)).view(np.uint8), np.ones((9, 9))) & whole
        return {
            "boxes": [[0, 0, 320, 320]] * 2,
            "labels": [0, 1],
            "scores": [0.9, 0.9],
            "masks": np.stack([whole, part > 0]),
        }


def test_held_out_labels_give_intervals_a_corrected_mean_and_a_batch(project, tmp_path):
    rng = np.random.default_rng(0)
    draw_ears(tmp_path / "test", rng.uniform(0.2, 0.8, (30, 1)), 1)
    true = np.ravel([*draw_ears(tmp_path / "new", rng.uniform(0.2, 0.8, (40, 1)), 2).values()])
    project.add(tmp_path / "test", split="test")
    result = project.measure(tmp_path / "new", tmp_path / "out", model=Generous(), doubtful=3, **PAIR)
    rows, (group,), fit = (
        table(tmp_path / "out/images.csv"),
        table(tmp_path / "out/groups.csv"),
        result.validation["ratio"],
    )
    assert fit.count == 30 and fit.bias > 0.01 and result.intervals.labels == 30
    assert np.mean((numbers(rows, "ratio_low") <= true) & (true <= numbers(rows, "ratio_high"))) >= 0.75
    assert abs(float(group["ratio_corrected"]) - true.mean()) < abs(float(group["ratio"]) - true.mean()) / 3
    assert len(result.batch.images) == 3 and all(one.prelabels for one in result.batch.images)
    assert result.page.read_text().count("<circle") == 30


def test_the_projects_model_is_checked_only_on_labels_that_it_has_not_learnt(trained, tmp_path):
    result = trained.measure([], tmp_path / "a.csv")
    splits = trained.status().splits
    assert result.images == len(table(tmp_path / "a.csv")) == 70 and sum(numbers(table(tmp_path / "a.csv"), "count"))
    assert result.validation["count"].count == splits["val"]["labelled"] + splits.get("test", {}).get("labelled", 0)


def test_real_severity_equals_a_plain_count(tmp_path, shared):
    project = Project.init(tmp_path / "farm", "semantic")
    project.add(shared / "data/coffee/test")
    project.measure(shared / "data/coffee/test/images", tmp_path / "a.csv", labels=True, part="lesion", rest="leaf")
    for row in (rows := table(tmp_path / "a.csv")):
        colours = np.array(
            Image.open(shared / "data/coffee/test/masks" / row["image"].replace(".jpg", "_mask.png")).convert("RGB")
        )
        assert float(row["ratio"]) == pytest.approx((colours[..., 0] == 255).sum() / colours.any(2).sum(), rel=1e-4)
    assert len(rows) == 50
