"""A detector of the transformers library, from the Hugging Face hub or a folder."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError

from fieldpick.errors import InputError
from fieldpick.hardware import Hardware
from fieldpick.hub import locate, quiet_loading
from fieldpick.models.outside.contract import real_classes

_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
_ONE_CLASS_A_QUERY = ("detr", "table-transformer", "yolos")  # a softmax whose last class is "no object"


class HubDetector:
    """It runs in fp32: bf16 moves DETR's boxes by pixels, and changes which of them are confident."""

    def __init__(self, source: str, hardware: Hardware) -> None:
        import transformers

        try:
            with quiet_loading():
                network, self._processor = _load(transformers, source)
        except (OSError, RuntimeError, SafetensorError, ValueError) as error:
            raise _unusable(source, f"transformers cannot load it ({' '.join(str(error).split())[:160]})") from error
        names = network.config.id2label
        self.classes, self._places = real_classes([names.get(index, "N/A") for index in range(len(names))])
        self._network, self._device = network.eval().to(hardware.device), hardware.device

    def predict(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        # From a bare array the processor has to guess which axis holds the colours.
        inputs = self._processor(images=Image.fromarray(pixels), return_tensors="pt").to(self._device)
        outputs = self._network(**inputs)
        # No threshold, so that a softmax model's objects are its queries, in order.
        found = self._processor.post_process_object_detection(outputs, threshold=-1, target_sizes=[pixels.shape[:2]])[0]
        found = {key: found[key].cpu().numpy() for key in ("boxes", "labels", "scores")}
        if self._network.config.model_type in _ONE_CLASS_A_QUERY:
            found["class_scores"] = outputs.logits[0].softmax(-1).cpu().numpy()[:, np.flatnonzero(self._places >= 0)]
        # Some heads have one more class than they have names.
        found["labels"] = np.append(self._places, -1)[found["labels"]]
        return {key: value[found["labels"] >= 0] for key, value in found.items()}


def _load(transformers: Any, source: str) -> tuple[Any, Any]:
    """The network and its image processor.

    transformers is only ever given a folder: given a hub name that has no safetensors, it asks a bot to convert it.
    """
    folder = _locate(source, _FILES[:1])
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
        raise _unusable(source, f"a model of type `{config.model_type}`, which is no object detector")
    folder = _locate(source, _FILES)
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    network, report = transformers.AutoModelForObjectDetection.from_pretrained(
        folder, trust_remote_code=False, use_safetensors=True, dtype=torch.float32, output_loading_info=True
    )
    if report["missing_keys"]:  # transformers would fill them at random
        raise _unusable(source, f"its weights lack {min(report['missing_keys'])}")
    return network, processor


def _locate(source: str, names: tuple[str, ...]) -> Path:
    return locate(source, names, f"Check the name and connect once, or name a folder with {', '.join(_FILES)}.")


def _unusable(source: str, cause: str) -> InputError:
    return InputError(
        f"{source}: {cause}. Name an object detector that has {', '.join(_FILES)} and needs no code of its own, "
        "such as facebook/detr-resnet-50."
    )
