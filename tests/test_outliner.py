"""The network that learns a project's way of outlining, and the squares that it works in."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from fieldpick.desk import Desk, Prompt, coaching
from fieldpick.desk.assistant import outliner_file
from fieldpick.images.framing import framed, framed_mask, framing, moved
from fieldpick.labels import Annotation, Polygon
from fieldpick.labels.raster import Cutout
from fieldpick.workflows.splits import settle_for_training

places, sizes = st.integers(0, 300), st.integers(8, 300)


@given(places, places, sizes, sizes)
def test_a_box_fills_the_middle_of_its_square_as_colours_and_as_a_mask(left, top, width, height):
    mask = Cutout(left + 1, top + 1, np.ones((height, width), bool))
    matrix = framing(mask.edges, 48, 1.5)
    assert np.allclose(moved(mask.edges, matrix), [[8, 8], [40, 40]])
    for square in (framed_mask(mask, matrix, 48), framed(mask.within(0, 0, 610, 610).view(np.uint8) * 255, matrix, 48)):
        assert (square[10:38, 10:38] > 127).all() and (square[42:] < 127).all() and (square[:, 42:] < 127).all()


def test_a_box_learns_to_give_what_the_labeller_draws(project, tmp_path, sam, monkeypatch):
    """The things are squares, and this labeller draws a diamond in each."""
    rng, diamonds = np.random.default_rng(0), []
    for number in range(5):
        picture = Image.fromarray(rng.integers(60, 90, (200, 200, 3), np.uint8))
        centres = [
            (x + rng.integers(-4, 5), y + rng.integers(-4, 5)) for x in range(25, 200, 50) for y in range(25, 200, 50)
        ]
        for x, y in centres:
            ImageDraw.Draw(picture).rectangle((x - 16, y - 16, x + 15, y + 15), "green")
        picture.save(tmp_path / f"{number}.png")
        rings = [(x - 16, y, x, y - 16, x + 16, y, x, y + 16) for x, y in centres]
        diamonds.append([Annotation("crop", (Polygon(tuple(map(float, ring))),)) for ring in rings])
    project.add(sorted(tmp_path.glob("[0-3].png")), split="pool")
    project.add(tmp_path / "4.png", split="val")
    monkeypatch.setattr(coaching, "_STEPS", (60, 60))
    with Desk(project) as desk:
        desk.set_up(["crop"])
        for id in range(1, 5):
            assert not coaching.due(desk._space)
            desk.accept(id, desk.open(id).revision, diamonds[id - 1])
        settle_for_training(desk._space, [])
        true = (tools := desk.editor(5, ())).mask(diamonds[4][5])

        def fit():
            return tools.mask(desk.click(5, [], Prompt(box=true.edges)).added[0]).iou(true)

        assert coaching.due(desk._space) and fit() < 0.7
        coaching.coach(desk._space)
        assert not coaching.due(desk._space) and fit() > 0.8
        outliner_file(desk._space).write_bytes(b"damaged")
        fit()
        assert coaching.due(desk._space)
