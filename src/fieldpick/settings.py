"""The project's one small file of settings."""

import json
import math
import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from fieldpick.errors import InputError
from fieldpick.files import write_whole


def _setting(default: Any, meaning: str, *choices: str) -> Any:
    return field(default=default, metadata={"meaning": meaning, "choices": choices})


@dataclass(frozen=True)
class Settings:
    task: str = _setting("instance", "What is labelled.", "instance", "semantic", "boxes")
    encoder: str = _setting("facebook/dinov2-small", "DINOv2 weights: a name on huggingface.co, or a folder.")
    sam: str = _setting("facebook/sam2.1-hiera-tiny", "SAM 2.1 weights for the page's clicks: a name, or a folder.")
    cache_gb: float = _setting(10.0, "The most disk space that cache/ takes.")
    shortlist: str | int = _setting("auto", 'How many images a round scores: "auto", "all" or a number.')
    device: str = _setting("auto", "Where the networks run.", "auto", "cpu", "cuda", "mps")
    precision: str = _setting("auto", "auto is bf16 where the processor has it.", "auto", "bf16", "fp32")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, choices = getattr(self, setting.name), setting.metadata["choices"]
            if choices and value not in choices:
                raise InputError(f"{setting.name} is {value!r}; it must be {' or '.join(choices)}.")
        for name, source in (("encoder", self.encoder), ("sam", self.sam)):
            if not isinstance(source, str) or not source:
                raise InputError(f"{name} is {source!r}; it must be a name or a folder, in quotes.")
        if type(self.cache_gb) not in (int, float) or not 0.01 <= self.cache_gb < math.inf:
            raise InputError(f"cache_gb is {self.cache_gb!r}; it must be a number, 0.01 or more.")
        if self.shortlist not in ("auto", "all") and not (type(self.shortlist) is int and self.shortlist > 0):
            raise InputError(f'shortlist is {self.shortlist!r}; it must be "auto", "all" or a number from 1 up.')

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            values = tomllib.loads(path.read_text("utf-8-sig"))
            known = [setting.name for setting in fields(cls)]
            if unknown := values.keys() - known:
                raise InputError(f"no setting is called {min(unknown)}. They are {', '.join(known)}.")
            return cls(**values)
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{path}: not valid TOML in UTF-8 ({error}). Correct it there.") from error
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def write(self, path: Path) -> None:
        blocks = []
        for setting in fields(self):
            choices = setting.metadata["choices"]
            meaning = setting.metadata["meaning"] + (f" One of: {', '.join(choices)}." if choices else "")
            blocks.append(
                f"# {meaning}\n{setting.name} = {json.dumps(getattr(self, setting.name), ensure_ascii=False)}\n"
            )
        write_whole(path, "\n".join(blocks))
