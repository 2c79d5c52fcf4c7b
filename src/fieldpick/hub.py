"""Model files from a folder, or from huggingface.co."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fieldpick.errors import InputError


def locate(source: str, names: Sequence[str], fix: str) -> Path:
    """The folder with these files. The hub is asked only for what is not on this machine yet."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    # Some set it to years, to mean no limit. The HTTP client overflows on more than 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    for name in names:
        try:
            cached = try_to_load_from_cache(source, name)
            path = cached if isinstance(cached, str) else hf_hub_download(source, name)
        except Exception as error:  # the hub's client has no common base for its network and naming errors
            raise InputError(
                f"{source}: not a folder, and its {name} cannot be fetched from huggingface.co "
                f"({type(error).__name__}). {fix}"
            ) from error
    return Path(path).parent


@contextmanager
def quiet_loading() -> Iterator[None]:
    """The API prints nothing, and leaves the caller's settings of transformers as they were."""
    from transformers import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
