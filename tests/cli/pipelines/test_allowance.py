"""The runner, not the pack or the provider, says who is contacted and who sees a secret."""

import json
import subprocess
import sys
from base64 import b64encode

import pytest

from memorix_data.metadata.pipelines.origins import origin_of
from tests.provider import Reply

VALUE = "s3cr3t/+value"
SECRET = {"secret": "KEY"}
SYNC = {"sync": {"maxDeletes": 100}}
SOURCES = {
    "bearer": ({"auth": {"type": "bearer", "token": SECRET}}, f"'authorization': 'Bearer {VALUE}'"),
    "basic": (
        {"auth": {"type": "basic", "username": "ann", "password": SECRET}},
        "Basic " + b64encode(f"ann:{VALUE}".encode()).decode(),
    ),
    "key": ({"auth": {"type": "api-key", "name": "X-Key", "apiKey": SECRET}}, f"'x-key': '{VALUE}'"),
    "query": (
        {"auth": {"type": "api-key", "name": "key", "location": "query", "apiKey": SECRET}},
        "key=s3cr3t%2F%2Bvalue",
    ),
    "header": ({"headers": {"X-Token": SECRET, "X-Version": "2"}}, f"'x-token': '{VALUE}'"),
}


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("MEMORIX_SECRET_KEY", VALUE)


def leading_to(url, way):
    if way == "redirect":
        return Reply({}, 307, {"location": url, "set-cookie": "session=s3cr3t"})
    if way == "header":
        return Reply({"items": [{"id": 1}]}, headers={"link": f'<{url}>; rel="next"'})
    return Reply({"items": [{"id": 1}], "next": url}, headers={"set-cookie": "session=s3cr3t"})


@pytest.mark.parametrize("way", ["redirect", "header", "link"])
def test_an_origin_that_is_not_allowed_sees_no_request(feed, provider, stranger, way):
    provider.answer = lambda _: leading_to(f"{stranger.url}/more?signature=abc", way)
    feed.declare(**SYNC)
    feed.hold(2)
    error = feed.failure()
    assert error["code"] == "ORIGIN_NOT_ALLOWED" and f"{stranger.url} is not" in error["message"]
    assert "signature" not in feed.result.output
    assert stranger.asked == [] and 2 in feed.ids()


def test_nor_does_one_that_a_pack_or_a_proxy_variable_names(feed, provider, stranger, monkeypatch):
    feed.declare({"baseUrl": stranger.url})
    assert f"--allow {stranger.url}" in feed.failure()["next"]
    feed.declare()
    monkeypatch.setenv("http_proxy", stranger.url)
    monkeypatch.setenv("no_proxy", feed.memorix.env["MEMORIX_URL"].removeprefix("http://"))
    feed.run()
    assert (len(provider.asked), stranger.asked) == (1, [])


@pytest.mark.parametrize("name", SOURCES)
def test_a_secret_goes_only_to_an_origin_that_lists_it(feed, provider, stranger, name):
    source, sent = SOURCES[name]
    assert feed.declare(source) == []
    assert feed.failure()["code"] == "SECRET_NOT_ALLOWED" and provider.asked == []
    stranger.answer = lambda _: {"items": [{"id": 2}]}
    for way in ("redirect", "link"):
        provider.answer = lambda _, way=way: leading_to(f"{stranger.url}/more", way)
        feed.run("--allow", stranger.url, secrets="=KEY")
    assert [sent in repr(each) for each in provider.asked] == [True, True]
    assert len(stranger.asked) == 2
    assert not any(word in repr(stranger.asked) for word in ("s3cr3t", "authorization"))
    feed.run("--allow", f"{stranger.url}=OTHER,KEY", secrets="=KEY")
    assert sent in repr(stranger.asked[-1])


def test_a_secret_that_a_provider_echoes_is_not_passed_on_or_told(feed, provider, stranger):
    feed.declare(SOURCES["query"][0])
    provider.answer = lambda asked: leading_to(stranger.url + asked.target, "link")
    assert feed.failure("--allow", stranger.url, secrets="=KEY")["code"] == "SECRET_NOT_ALLOWED"
    assert stranger.asked == []
    provider.answer = lambda asked: (
        {"items": [], "errors": {VALUE: VALUE}}
        if "p" in asked.query
        else leading_to(f"{asked.target}&p=2", "link")
    )
    assert "errors.[secret]" in feed.failure(secrets="=KEY")["message"]
    assert "s3cr3t" not in feed.result.output
    assert provider.asked[-1].target.count("key=") == 1


def test_a_missing_secret_fails_the_run_before_any_step_fetches(feed, provider, monkeypatch):
    route = {"objectType": "things", "contentType": "snapshots", "endpoint": "", "map": {}}
    more = {
        "sources": [{"id": "locked", "baseUrl": provider.url, **SOURCES["bearer"][0]}],
        "mappings": [{"id": "locked", "purpose": "source", "sourceId": "locked", **route}],
    }
    feed.declare(then=[{"land": "locked"}], more=more, **SYNC)
    feed.hold(1)
    monkeypatch.delenv("MEMORIX_SECRET_KEY")
    error = feed.failure(secrets="=KEY")
    assert (error["code"], error["step"]) == ("SECRET_MISSING", 1) and "MEMORIX_SECRET_KEY" in error["next"]
    monkeypatch.setenv("MEMORIX_SECRET_KEY", "two\nlines")
    assert "control character" in feed.failure(secrets="=KEY")["message"]
    assert (provider.asked, feed.ids()) == ([], {1})


def test_a_token_is_kept_like_the_secret_that_got_it(feed, provider, stranger):
    def answer(asked):
        if asked.path == "/token":
            return {"access_token": "t0ken", "expires_in": 600}
        if asked.path == "/moved":
            return Reply({}, 307, {"location": f"{stranger.url}/token"})
        if asked.path == "/refusing":
            return Reply({"error": VALUE}, 401)
        return leading_to(
            f"{stranger.url}/more" if asked.query else "?page=2", "link" if not asked.query else "redirect"
        )

    def declare(url):
        auth = {"type": "oauth2", "accessTokenUrl": url, "clientId": "me", "clientSecret": SECRET}
        assert feed.declare({"auth": auth | {"scope": "read"}}) == []

    provider.answer, stranger.answer = answer, lambda _: {"items": [{"id": 2}]}
    also = ("--allow", stranger.url)
    for url in (f"{stranger.url}/token", f"{provider.url}/moved"):
        declare(url)
        assert feed.failure(*also, secrets="=KEY")["code"] == "SECRET_NOT_ALLOWED"
    declare(f"{provider.url}/refusing?tenant=x")
    assert feed.failure(secrets="=KEY")["message"].endswith("/refusing answered 401.")
    assert stranger.asked == []
    declare(f"{provider.url}/token")
    provider.asked.clear()
    feed.run(*also, secrets="=KEY")
    granted, *pages = provider.asked
    assert "client_secret=s3cr3t" in granted.body and "scope=read" in granted.body
    assert [each.headers["authorization"] for each in pages] == ["Bearer t0ken"] * 2
    assert feed.ids() == {1, 2} and "t0ken" not in repr(stranger.asked)


def test_an_origin_is_its_scheme_host_and_port():
    assert (
        origin_of("HTTPS://Api.Example:443/v1?x") == origin_of("https://api.example") == "https://api.example"
    )
    others = ["http://api.example", "https://api.example:80", "https://api.example.org", "https://[::1]:8"]
    assert list(map(origin_of, others)) == others
    for url in ("api.example", "ftp://api.example", "https://a:b@api.example", "https://a\\.b", "http://a:x"):
        with pytest.raises(ValueError):
            origin_of(url)


@pytest.mark.parametrize("allow", ["api.example", "https://api.example/v1", "https://api.example=A B"])
def test_an_allowance_that_would_not_mean_what_it_says_is_refused(offline, allow):
    assert "--allow:" in offline("run", "any", "--allow", allow, status=1).stderr


def test_dlts_telemetry_is_off_whatever_the_environment_says(monkeypatch):
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "true")
    script = "import memorix_cli.pipelines.fetching, dlt; print(dlt.config['runtime.dlthub_telemetry'])"
    assert json.loads(subprocess.check_output([sys.executable, "-c", script]).lower()) is False
