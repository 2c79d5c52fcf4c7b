"""What every client does when things go wrong."""

import logging
import sys
import threading
import traceback

import pytest
from loopback import guessed, holds, send, serving, set_only

from fieldpick import InputError
from fieldpick.servers import contact
from fieldpick.servers.registry import SERVERS

SECRET = "s3cret-0123456789"


@pytest.fixture(params=[("label-studio", ""), ("label-studio", "head.body."), ("cvat", "")], ids=["key", "jwt", "cvat"])
def refusal(request, tmp_path, monkeypatch, caplog):
    """Picks, and returns the message of the failure once it has seen that the token is nowhere."""
    tool, start = request.param
    set_only(monkeypatch, LABEL_STUDIO_TOKEN=start + SECRET, CVAT_TOKEN=SECRET)
    caplog.set_level(logging.DEBUG)

    def run(url):
        with pytest.raises(InputError) as caught:
            send(farm, tool, url)
        assert SECRET[:8] not in "".join(traceback.format_exception(caught.value)) + caplog.text
        assert not holds(farm.path, SECRET) and not list(farm.path.glob("batches/*"))
        return str(caught.value)

    with guessed(tmp_path) as farm:
        yield run


@pytest.mark.parametrize("status", [400, 401, 403, 404, 500])
def test_an_error_that_echoes_the_token_is_shown_without_it(refusal, status):
    with serving(lambda request: (status, f"bad {request.headers['Authorization']} {request.body} " * 30)) as site:
        message = refusal(site.url)
    assert (
        "***" in message and site.url in message and ("refused the token" if status == 401 else str(status)) in message
    )


@pytest.mark.parametrize("status", [301, 307])
def test_a_redirect_is_not_followed(refusal, status):
    with serving(lambda _: (200, {})) as other, serving(lambda _: (status, b"", {"Location": other.url})) as site:
        assert other.url in refusal(site.url)
    assert not other.requests


def test_a_plain_proxy_in_the_environment_is_not_shown_the_token(refusal, monkeypatch):
    with serving(lambda _: (200, {})) as proxy, serving(lambda _: (401, {})) as site:
        for name, value in {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        refusal(site.url)
    assert not proxy.requests


@pytest.mark.parametrize("content", [b"<html>Welcome</html>", [], {}])
def test_another_program_at_the_address_is_reported(refusal, content):
    with serving(lambda _: (200, content)) as site:
        assert "not understood" in refusal(site.url)


def test_a_server_that_hangs_up_or_stays_silent_is_reported(refusal, monkeypatch):
    with serving(lambda _: None) as site:
        assert "did not answer" in refusal(site.url)
    monkeypatch.setattr(contact, "SILENT_SECONDS", 0.05)
    over = threading.Event()
    with serving(lambda _: over.wait() and None) as site:
        try:
            assert "timed out" in refusal(site.url)
        finally:
            over.set()


@pytest.mark.parametrize("token", ["", f"{SECRET}\nmore", f"Token {SECRET}"], ids=["none", "two-lines", "two-words"])
def test_a_missing_or_misshapen_token_names_its_variable(refusal, monkeypatch, token):
    set_only(monkeypatch, LABEL_STUDIO_API_KEY=token, CVAT_ACCESS_TOKEN=token)
    with serving(lambda _: (200, {})) as site:
        message = refusal(site.url)
    assert ("LABEL_STUDIO_API_KEY" in message or "CVAT_ACCESS_TOKEN" in message) and not site.requests


def test_cvat_without_its_sdk_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvat_sdk", None)
    monkeypatch.delitem(sys.modules, "fieldpick.servers.cvat", raising=False)
    with serving(lambda _: (200, {})) as site, pytest.raises(InputError, match=r"fieldpick\[cvat\]"):
        SERVERS["cvat"](site.url)
