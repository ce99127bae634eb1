"""Fetching, from a server on loopback."""

import hashlib
import os
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from eegbench.core.errors import InputError
from eegbench.recordings import fetch as fetching

FILES = {"eeglab/a.set": b"first", "eeglab/a.fdt": b"second", "testica/deep/b.mat": b"third"}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def origins(port):
    return {top: f"http://127.0.0.1:{port}/{top}" for top in fetching.ORIGINS}


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@pytest.fixture
def site(tmp_path, monkeypatch):
    served, requests = tmp_path / "served", []
    for name, content in FILES.items():
        (served / name).parent.mkdir(parents=True, exist_ok=True)
        (served / name).write_bytes(content)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    monkeypatch.setattr(fetching, "known_checksums", lambda: checksums)
    monkeypatch.setenv("EEGBENCH_DATA", str(tmp_path / "data"))

    monkeypatch.setattr(fetching, "_RETRIES", 0)
    troubles = []
    pending = iter(troubles)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not (trouble := next(pending, None)):
                return super().do_GET()
            status, headers = trouble
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            return self.end_headers()

        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        fetch = partial(fetching.fetch, origins=origins(server.server_port))
        yield SimpleNamespace(
            served=served,
            data=tmp_path / "data",
            requests=requests,
            fetch=fetch,
            troubles=troubles,
            port=server.server_port,
        )
        server.shutdown()


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_each_file_is_fetched_once(site):
    assert site.fetch() == site.fetch() == site.data
    assert held(site.data) == FILES
    assert len(site.requests) == 3


def test_a_changed_file_is_fetched_again_and_kept(site):
    site.fetch()
    (site.data / "eeglab/a.set").write_bytes(b"my own work")
    site.fetch()
    assert FILES.items() < held(site.data).items()
    assert b"my own work" in held(site.data).values()


@pytest.mark.parametrize(("content", "message"), [(b"login", "checksum"), (None, "status 404")])
def test_a_bad_answer_leaves_no_file_and_the_next_run_resumes(site, content, message):
    file = site.served / "testica/deep/b.mat"
    file.write_bytes(content) if content else file.unlink()
    with pytest.raises(InputError, match=message):
        site.fetch()
    assert set(held(site.data)) == {"eeglab/a.set", "eeglab/a.fdt"}
    file.write_bytes(b"third")
    site.requests.clear()
    site.fetch()
    assert site.requests == ["/testica/deep/b.mat"]


def test_offline(site, closed_port):
    with pytest.raises(InputError, match=r"no connection.*EEGBENCH_DATA"):
        fetching.fetch(origins=origins(closed_port))
    assert not held(site.data)


def test_a_folder_that_cannot_be_written_must_be_complete(site, monkeypatch):
    site.fetch()
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert site.fetch() == site.data
    (site.data / "eeglab/a.set").unlink()
    with pytest.raises(InputError, match="cannot be written"):
        site.fetch()


def test_the_real_data_match_the_checksums(real_data, closed_port):
    assert len(fetching.known_checksums()) == 5 + 24 * 14 + 14
    assert fetching.fetch(origins=origins(closed_port)) == real_data


@pytest.mark.parametrize("trouble", [(429, {}), (200, {"Content-Length": "99"})])
def test_a_passing_failure_is_tried_again(site, monkeypatch, trouble):
    monkeypatch.setattr(fetching, "_RETRIES", 1)
    site.troubles += [None, trouble]
    site.fetch()
    assert held(site.data) == FILES
    assert len(site.requests) == 4


def test_a_failure_of_the_first_file_ends_it_at_once(site, monkeypatch):
    monkeypatch.setattr(fetching, "_RETRIES", 1)
    site.troubles.append((503, {}))
    with pytest.raises(InputError, match="status 503"):
        site.fetch()
    assert len(site.requests) == 1


def test_files_get_the_usual_permissions(site, tmp_path):
    (tmp_path / "usual").touch()
    assert (site.fetch() / "eeglab/a.set").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_certificates_and_proxies_are_named(site, closed_port, monkeypatch):
    secure = {top: url.replace("http:", "https:") for top, url in origins(site.port).items()}
    with pytest.raises(InputError, match="REQUESTS_CA_BUNDLE"):
        fetching.fetch(origins=secure)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed_port}")
    with pytest.raises(InputError, match="the proxy"):
        site.fetch()
