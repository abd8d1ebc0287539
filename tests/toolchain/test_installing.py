"""Installing, from a conda channel on this machine that serves a fake CmdStan."""

import base64
import functools
import hashlib
import http.server
import json
import os
import shutil
import signal
import socket
import tarfile
import threading
from types import SimpleNamespace

import pytest

from stancens.engine.toolchain import compile_program, ensure_toolchain, find_toolchain
from stancens.errors import EngineError

PACKAGE = "cmdstan-2.39.0-0.tar.bz2"


def publish_package(machine):
    root = machine.add_cmdstan("package/bin/cmdstan").parent.parent
    files = [str(file.relative_to(root)) for file in root.rglob("*") if file.is_file()]
    index = {"name": "cmdstan", "version": "2.39.0", "build": "0", "build_number": 0, "subdir": "noarch"}
    machine.write(root / "info/index.json", json.dumps(index))
    machine.write(root / "info/files", "\n".join(files))
    archive = machine.write(machine.root / "channel/noarch" / PACKAGE)
    with tarfile.open(archive, "w:bz2") as tar:
        for folder in ("info", "bin"):
            tar.add(root / folder, folder)
    index |= {"size": archive.stat().st_size, "sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    machine.write(archive.with_name("repodata.json"), json.dumps({"packages": {PACKAGE: index}}))


@pytest.fixture
def channel(machine, monkeypatch):
    publish_package(machine)
    state = SimpleNamespace(downloads=0, login=None, hiccups=set(), open=threading.Event())
    state.open.set()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if (
                state.login
                and self.headers["Authorization"] != f"Basic {base64.b64encode(state.login).decode()}"
            ):
                return self.send_error(401)
            if (name := self.path.rpartition("/channel/")[2]) in state.hiccups and self.command == "GET":
                state.hiccups.remove(name)
                return self.send_error(503)
            return super().send_head()

        def do_GET(self):
            if self.path.endswith(PACKAGE):
                state.downloads += 1
                state.open.wait()
            super().do_GET()

        def log_message(self, *arguments):
            pass

    handler = functools.partial(Handler, directory=machine.root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *arguments: None  # killed clients
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("STANCENS_CHANNEL", f"http://127.0.0.1:{server.server_port}/channel")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("STANCENS_NO_INSTALL")
        # The only logins to be found are those that a test writes: the desktop's keyring is out of reach.
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path=no-keyring")
        for name in ("NETRC", "RATTLER_AUTH_FILE"):
            monkeypatch.delenv(name, raising=False)
        yield state
        state.open.set()
        server.shutdown()


def test_the_first_compile_installs_with_a_notice(machine, channel, capsys):
    assert compile_program("a").exists()
    notice = capsys.readouterr().err
    assert "MB to download" in notice
    assert "STANCENS_NO_INSTALL" in notice
    assert find_toolchain().cmdstan.home.is_relative_to(machine.cache)
    assert not (machine.root / ".cache").exists()


def test_an_install_that_was_asked_for_repairs_a_broken_one(machine, channel, monkeypatch, capfd):
    ensure_toolchain(progress=False).cmdstan.stanc.unlink()
    assert capfd.readouterr() == ("", "")
    monkeypatch.setenv("STANCENS_NO_INSTALL", "1")
    assert ensure_toolchain(asked=True).cmdstan.stanc.exists()


def test_eight_first_runs_download_once(machine, channel):
    processes = [machine.python("print(compile_program('a', progress=False))") for _ in range(8)]
    (place,) = {process.communicate()[0].strip() for process in processes}
    assert os.path.exists(place)
    assert channel.downloads == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_install_is_not_used(machine, channel, number):
    channel.open.clear()
    process = machine.python("ensure_toolchain()")
    machine.wait_until(lambda: channel.downloads)
    process.send_signal(number)
    process.communicate(timeout=30)
    assert find_toolchain() is None
    channel.open.set()
    assert compile_program("a").exists()
    assert not list(machine.cache.rglob("scratch-*"))


def test_a_mirror_gets_the_login_in_netrc(machine, channel):
    channel.login = b"ada:open-sesame"
    with pytest.raises(EngineError, match=r"(?s)\.netrc.*401"):
        compile_program("a")
    machine.write(machine.root / ".netrc", "machine 127.0.0.1 login ada password open-sesame\n").chmod(0o600)
    assert compile_program("a").exists()


def test_a_passing_fault_of_the_mirror_is_tried_again(channel):
    channel.hiccups |= {"noarch/repodata.json", f"noarch/{PACKAGE}"}
    assert compile_program("a").exists()
    assert not channel.hiccups


def test_no_network(machine, channel, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STANCENS_CHANNEL", f"http://127.0.0.1:{refusing.getsockname()[1]}/channel")
        with pytest.raises(EngineError, match=r"offline.*python -m stancens install") as caught:
            compile_program("a")
    assert "Traceback" not in str(caught.value)


def test_a_full_disk_is_noticed_before_downloading(machine, channel, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=3e8))
    with pytest.raises(EngineError, match=r"0\.3 GB is free.*STANCENS_CACHE"):
        compile_program("a")
    assert not channel.downloads
