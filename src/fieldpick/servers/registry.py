"""Servers by the name of their format."""

from collections.abc import Callable

from fieldpick.errors import InputError
from fieldpick.servers import Server


def _label_studio(url: str) -> Server:
    from fieldpick.servers.label_studio import LabelStudio

    return LabelStudio(url)


def _cvat(url: str) -> Server:
    try:
        from fieldpick.servers.cvat import Cvat
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("cvat_sdk", "urllib3"):
            raise
        raise InputError(
            "A CVAT server needs cvat-sdk, the extra fieldpick[cvat]. Install it with `pip install cvat-sdk`."
        ) from None
    return Cvat(url)


SERVERS: dict[str, Callable[[str], Server]] = {"label-studio": _label_studio, "cvat": _cvat}
