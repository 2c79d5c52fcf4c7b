"""What the clients share: secrets from the environment, and messages that never hold one."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from fieldpick.errors import InputError
from fieldpick.formats.fields import MALFORMED

CONNECT_SECONDS, SILENT_SECONDS = 10.0, 120.0


def token_from(*variables: str) -> str | None:
    """The first that is set."""
    for variable in variables:
        if token := os.environ.get(variable, "").strip():
            if not re.fullmatch(r"[!-~]+", token):  # an HTTP library would refuse it, and quote it
                raise InputError(f"{variable} holds spaces or characters that no token has. Set it to the token alone.")
            return token
    return None


@dataclass
class Contact:
    tool: str
    url: str
    token_fix: str
    secrets: list[str] = field(default_factory=list, repr=False)

    def error(self, cause: str, fix: str) -> InputError:
        return InputError(f"{self.tool} at {self.url} {cause}. {fix}")

    def quoted(self, words: object) -> str:
        """What a server or a library said. It may echo the request, so secrets go before it is cut short."""
        text = str(words)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return "".join(filter(str.isprintable, " ".join(text.split())))[:300]

    def unreachable(self, error: Exception) -> InputError:
        return self.error(
            f"did not answer ({self.quoted(error) or type(error).__name__})",
            "Check the address and that the server is running, then run the command again.",
        )

    def expect_success(self, request: str, status: int, body: bytes, location: str = "") -> None:
        if status < 300:
            return
        if status < 400:
            raise self.elsewhere(location)
        text = body.decode(errors="replace").strip()
        said = f" ({self.quoted(text)})" if text and not text.startswith("<") else ""
        if status == 401:
            raise self.error(f"refused the token{said}", self.token_fix)
        fix = {
            403: "Use the token of an account that may do this.",
            404: f"Check that this is {self.tool}'s own address, with no page after it, and that nothing was deleted.",
            413: "Raise the upload limit of the server or its proxy, then run the command again.",
        }.get(status, "Put that right on the server, or wait if it is busy, then run the command again.")
        raise self.error(f"answered {status} to {request}{said}", fix)

    def elsewhere(self, location: str) -> InputError:
        return self.error(
            f"points to {self.quoted(location.partition('?')[0])}, where the token is not sent",
            "Give the server's final address as --url.",
        )

    def only(self, found: Sequence[dict[str, Any]], kind: str, title: str) -> dict[str, Any] | None:
        if len(found) > 1:
            raise self.error(f'has {len(found)} {kind}s called "{title}"', "Rename all but the one that counts.")
        return found[0] if found else None

    def gone(self, kind: str, title: str) -> InputError:
        return self.error(
            f'shows this account no {kind} called "{title}"',
            "If it was renamed, give it that name again. If it was deleted, run `fieldpick cancel`.",
        )

    @contextmanager
    def understanding(self) -> Iterator[None]:
        """Another program at that address, or another version, answers in shapes that the client does not know."""
        try:
            yield
        except OSError as error:
            raise InputError(f"{error.filename}: cannot be read ({error.strerror}). Put it back, or cancel.") from None
        except (*MALFORMED, AssertionError) as error:  # cvat-sdk asserts on answers
            raise self.error(
                f"gave an answer that was not understood ({type(error).__name__}: {self.quoted(error)})",
                f"Check that this is the address of a current {self.tool}, with no page after it.",
            ) from None
