"""Downloads, against a server on loopback."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

import d4conv
from d4conv import catalog, download
from tests.tables import demo, save

ID = "hopper-medium-v2"
OFFICIAL, MIRROR = "/gym_mujoco_v2/hopper_medium-v2.hdf5", "/mirror/hopper_medium-v2.hdf5"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        answers = self.server.answers.get(self.path, ["404"])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if answer == "silence":
            return time.sleep(0.5)
        whole = self.server.content
        body = {"page": b"<html>Sign in</html>", "cut": whole[:9000], "other": whole[:-1] + b"?"}.get(answer, whole)
        self.send_response(int(answer) if answer.isdecimal() else 200)
        if answer != "unmeasured":
            self.send_header("Content-Length", str(len(whole if answer == "cut" else body)))
        self.end_headers()
        return self.wfile.write(body[:9000] if answer == "unmeasured" else body)

    def log_message(self, *arguments):
        pass


def checksum_is(monkeypatch, digest, size=None):
    monkeypatch.setitem(
        catalog.entries(), ID, msgspec.structs.replace(catalog.entries()[ID], sha256=digest, bytes=size)
    )


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.answers, server.asked = save(demo("hopper")).read_bytes(), {}, []
        server.handle_error = lambda request, address: None  # The client hangs up on bad answers.
        checksum_is(monkeypatch, hashlib.sha256(server.content).hexdigest(), len(server.content))
        monkeypatch.setenv("D4CONV_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("D4CONV_MIRROR_URL", f"http://127.0.0.1:{server.server_port}/mirror")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "PAUSE_SECONDS", 0)
        monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.3)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_an_id_is_downloaded_once(cli, server):
    server.answers[OFFICIAL] = ["200"]
    assert cli.json("datasets", "--cached")["datasets"] == []
    assert cli.json("convert", ID)["out"] == f"{ID}-tensordict"
    assert d4conv.load(ID).normalized_score().shape == (14,)
    assert server.asked == [OFFICIAL]
    assert [found["id"] for found in cli.json("datasets", "--cached")["datasets"]] == [ID]


@pytest.mark.parametrize("failure", ["503", "cut", "silence"])
def test_a_passing_failure_is_retried(server, failure):
    server.answers[OFFICIAL] = [failure, "200"]
    assert d4conv.load(ID).recipe == "gym"
    assert server.asked == [OFFICIAL, OFFICIAL]


@pytest.mark.parametrize("failure", ["404", "page", "other"])
def test_the_mirror_is_the_fallback(server, failure):
    server.answers |= {OFFICIAL: [failure], MIRROR: ["200"]}
    assert d4conv.load(ID).recipe == "gym"
    assert server.asked[-1] == MIRROR


@pytest.mark.parametrize(
    ("failure", "cause"),
    [("404", "HTTP 404"), ("page", "web page"), ("cut", "was cut"), ("unmeasured", "cut short"), ("other", "checksum")],
)
def test_a_bad_download_is_never_kept(cli, server, failure, cause):
    server.answers[OFFICIAL] = [failure]
    message = cli.refusal("convert", ID)
    assert cause in message
    assert "give its path in place of the id" in message
    assert list(download.cache_folder().iterdir()) == []


def test_an_unknown_checksum_is_said(cli, server, monkeypatch):
    checksum_is(monkeypatch, None)
    server.answers[OFFICIAL] = ["200"]
    assert "No checksum is known" in cli("convert", ID).out


def test_a_misspelt_id_gets_suggestions(cli):
    assert "Did you mean hopper-medium-v2" in cli.refusal("convert", "hoper-medium-v2")


def test_a_host_of_ones_own_is_not_followed_by_the_public_mirror(monkeypatch):
    monkeypatch.delenv("D4CONV_MIRROR_URL")
    assert all(len(download.urls(entry)) == 1 for entry in catalog.entries().values())
    assert all(entry.url.startswith(download.OFFICIAL) for entry in catalog.entries().values())


def test_the_list_can_be_filtered(cli):
    assert len(cli.json("datasets")["datasets"]) == 183
    assert {found["recipe"] for found in cli.json("datasets", "antmaze-*-v2")["datasets"]} == {"antmaze"}
    assert "kitchen-mixed-v0" in cli("datasets", "--family", "Kitchen").out
