"""What `help` says of the clients' methods."""

import pydoc
import re

import pytest

from memorix_client import AsyncClient, Client


def helped(subject):
    return re.sub(r"(memorix_client\.\w+|collections\.abc|typing)\.", "", pydoc.plaintext.document(subject))


@pytest.mark.parametrize(
    ("client", "method", "returns"),
    [
        (Client, "patch", "WriteReply"),
        (Client, "records", "Iterator[Record]"),
        (Client, "land_in_parts", "Iterator[LandedPart]"),
        (AsyncClient, "patch", "Coroutine[Any, Any, WriteReply]"),
        (AsyncClient, "land_in_parts", "AsyncIterator[LandedPart]"),
    ],
)
def test_help_shows_what_a_call_returns(client, method, returns):
    for owner in (client, client("http://unused.invalid")):
        assert f") -> {returns}" in helped(getattr(owner, method))


@pytest.mark.parametrize("client", [Client, AsyncClient])
def test_help_on_a_client_lists_its_methods_with_their_options_and_no_generator(client):
    text = helped(client)
    assert "patch(self, object_type: str" in text and "It also takes: expected_revision, reason" in text
    assert "Generator" not in text
