import shutil

import cv2
import numpy as np
import pytest
import torch
from devices import DEVICES
from helpers import photo, photos

from fieldpick import InputError
from fieldpick.features.cache import Cache
from fieldpick.features.encoder import Encoder
from fieldpick.features.reader import FeatureReader
from fieldpick.hardware import choose_hardware
from fieldpick.images.decode import decode
from fieldpick.images.photo import inspect
from fieldpick.images.views import whole
from fieldpick.progress import SILENT

HUB = "facebook/dinov2-small"


@pytest.mark.parametrize(("precision", "cosine"), [("fp32", 0.995), ("bf16", 0.99)])
@pytest.mark.parametrize("real", [False, True], ids=["tiny", "published"])
@pytest.mark.parametrize("device", DEVICES)
def test_features_equal_those_of_transformers(tiny_encoder, tmp_path, real, precision, cosine, device):
    from transformers import Dinov2Model

    try:
        encoder = Encoder(HUB if real else str(tiny_encoder), choose_hardware(device, precision))
    except InputError:
        pytest.skip(f"{HUB} cannot be fetched")
    pixels = decode(inspect(photo(tmp_path / "a.png", size=(256, 192))).image)
    ((codes, steps),) = encoder.encode([encoder.resized(pixels)])
    scaled = (cv2.resize(pixels, (224, 168), interpolation=cv2.INTER_AREA) / 255 - (0.485, 0.456, 0.406)) / (
        0.229,
        0.224,
        0.225,
    )
    with torch.no_grad():
        expected = Dinov2Model.from_pretrained(encoder.folder)(torch.tensor(scaled).float().permute(2, 0, 1)[None])
    ours = torch.from_numpy(codes * steps).flatten(0, 1)
    assert torch.cosine_similarity(ours, expected.last_hidden_state[0, 1:]).mean() > cosine


def test_fetched_weights_open_without_the_network(monkeypatch):
    import huggingface_hub

    try:
        first = Encoder(HUB, choose_hardware("cpu"))
    except InputError:
        pytest.skip(f"{HUB} cannot be fetched")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert Encoder(HUB, choose_hardware("cpu")).digest == first.digest


def test_a_folder_without_weights_says_what_it_needs(tmp_path):
    with pytest.raises(InputError, match=r"needs config\.json and model\.safetensors"):
        Encoder(str(tmp_path), choose_hardware("cpu"))


@pytest.fixture
def reader(tiny_encoder, tmp_path):
    return FeatureReader(Encoder(str(tiny_encoder), choose_hardware("cpu")), tmp_path / "cache", 10**8, SILENT)


def test_an_image_is_encoded_once_and_its_file_is_not_needed_again(reader, tmp_path):
    views = [whole(inspect(path).image, 8) for path in photos(tmp_path / "in", 3)]
    first = list(reader.read([*views, views[0]]))
    shutil.rmtree(tmp_path / "in")
    again = list(FeatureReader(reader.encoder, tmp_path / "cache", 10**8, SILENT).read([*views, views[0]]))
    assert all(np.array_equal(one.codes, other.codes) for one, other in zip(first, again, strict=True))
    assert not np.array_equal(first[0].codes, first[1].codes)


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:99])])
def test_a_damaged_cache_costs_only_time(reader, tmp_path, damage):
    view = whole(inspect(photo(tmp_path / "a.jpg")).image, 8)
    (first,) = reader.read([view])
    damage(next((tmp_path / "cache" / "features").iterdir()))
    reader = FeatureReader(reader.encoder, tmp_path / "cache", 10**8, SILENT)
    assert np.array_equal(next(reader.read([view])).codes, first.codes)


def test_the_cache_keeps_to_its_budget_and_drops_what_was_used_longest_ago(tmp_path):
    cache = Cache(tmp_path, 3_500)
    for key in "abcd":
        cache.put(key, {"x": np.zeros(1000, np.uint8)})
        cache.get("a")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a", "c", "d"]
    cache.put("e", {"x": np.zeros(1000, np.uint8)}, evict=False)
    assert "e" not in cache
    Cache(tmp_path, 1_500).enforce_budget()
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 1_500
