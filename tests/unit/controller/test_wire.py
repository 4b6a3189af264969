"""The real client and server on loopback. The cluster tests use the real munge; here it is two functions."""

import os
import resource
import socket
import subprocess
import sys
import threading
import time

import pytest

from gpufleet.controller.server import Server
from gpufleet.errors import UserError
from gpufleet.protocol import munge, wire
from gpufleet.protocol.client import Client, RefusedError, UnavailableError


@pytest.fixture
def uids(monkeypatch):
    uids = {"client": 1000, "server": 0}

    def encode(payload, reader_uid):
        side = "client" if threading.current_thread() is threading.main_thread() else "server"
        return b"MUNGE/%d/%s" % (uids[side], payload)

    def decode(credential):
        if not credential.startswith(b"MUNGE/"):
            raise UserError("munge: Invalid credential format")
        _, uid, payload = credential.split(b"/", 2)
        return int(uid), payload

    monkeypatch.setattr(munge, "encode", encode)
    monkeypatch.setattr(munge, "decode", decode)
    return uids


@pytest.fixture
def address(uids):
    def answer(uid, request, arguments):
        if request == "release":
            raise UserError("no")
        return {"uid": uid, **arguments}

    with Server(("127.0.0.1", 0), answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address
        server.shutdown()


def test_the_server_learns_the_callers_uid_and_the_caller_its_answer(address):
    assert Client(*address).status("ノード\n1") == {"uid": 1000, "node": "ノード\n1"}
    with pytest.raises(RefusedError, match="no"):
        Client(*address).release(["n1"], "me")


def test_an_answer_that_is_not_roots_is_refused(address, uids):
    uids["server"] = 1001
    with pytest.raises(UnavailableError, match="uid 1001"):
        Client(*address).status()


def test_an_answer_to_another_request_is_refused(address, monkeypatch):
    pack = wire.pack
    monkeypatch.setattr(wire, "pack", lambda content, reader_uid: pack({**content, "nonce": "old"}, reader_uid))
    with pytest.raises(UnavailableError, match="not root's answer to this request"):
        Client(*address).status()


def test_a_credential_is_valid_for_one_message_only(uids):
    with pytest.raises(UserError, match="another message"):
        wire.unpack(wire.pack({"node": "n1"}, 0).replace(b"n1", b"n2"))


def test_another_protocol_is_refused(uids):
    with pytest.raises(UserError, match="different versions"):
        wire.unpack(wire.pack({"protocol": 2}, 0))


@pytest.mark.parametrize("rubbish", [b"GET / HTTP/1.1\r\n\r\n", b"\xff\x00\n\n", b"half a message"])
def test_what_is_not_signed_gets_no_answer_and_stops_nothing(address, rubbish):
    with socket.create_connection(address, 5) as connection:
        connection.sendall(rubbish)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""
    assert Client(*address).status()["uid"] == 1000


@pytest.mark.parametrize("sent", [b"slow", b"x" * 200])
def test_a_message_is_bounded_in_time_and_size(sent):
    near, far = socket.socketpair()
    with near, far:
        far.sendall(sent)
        with pytest.raises(OSError, match=r"timed out|too long"):
            wire.receive(near, 0.02, 100)


def test_a_service_that_is_down_or_not_installed_is_named(uids, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match="systemctl status gpufleet-controller"):
            Client(*closed.getsockname()).status()
    with pytest.raises(UnavailableError, match=r"health-service\.yml"):
        Client.of_this_cluster(tmp_path / "missing.json")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may send from a port below 1024")
def test_root_gets_through_on_its_next_try_when_users_hold_all_of_a_hosts_connections(address, monkeypatch):
    monkeypatch.setattr("gpufleet.controller.server._CONNECTIONS_PER_HOST", 1)
    client = Client(*address)
    with socket.create_connection(address, 5) as slow:
        slow.sendall(b"half a message")
        time.sleep(0.2)
        with pytest.raises(UnavailableError):
            client.status()
        assert client.status("n1")["node"] == "n1"


@pytest.mark.parametrize("primary", ["refuses", "is frozen"])
def test_a_client_finds_the_standby_and_stays_with_it(address, primary):
    with socket.socket() as silent:
        silent.bind(("127.0.0.2", address[1]))
        if primary == "is frozen":
            silent.listen()
        client = Client("127.0.0.2", address[1], timeout_s=2, standby=address[0])
        assert client.status()["uid"] == 1000
        assert client.status()["uid"] == 1000
        if primary == "is frozen":
            silent.setblocking(False)
            silent.accept()[0].close()
            with pytest.raises(BlockingIOError):
                silent.accept()


def test_a_client_names_both_controllers_when_neither_answers(uids):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match=r"(?s)on 127\.0\.0\.2:.*refused.*on 127\.0\.0\.1:.*refused"):
            Client("127.0.0.2", closed.getsockname()[1], standby="127.0.0.1").status()


def _send(address, host, message):
    connection = socket.create_connection(address, 5, (f"127.0.1.{host}", 0))
    connection.sendall(message)
    return connection


_HOLD_CONNECTIONS = """
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
held = []
for number in range(1500):
    held.append(socket.create_connection(("127.0.0.1", int(sys.argv[1])), 30, (f"127.0.2.{number % 100 + 1}", 0)))
    held[-1].sendall(b"half a message")
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def _only_1024_open_files():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.usefixtures("_only_1024_open_files")
def test_root_is_answered_and_a_tool_can_run_while_users_on_many_hosts_hold_connections(address, uids):
    argv = [sys.executable, "-c", _HOLD_CONNECTIONS, str(address[1])]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as users:
        assert users.stdout.readline() == b"\n"
        uids["client"] = 0
        assert [Client(*address, timeout_s=5).ask(request) for request in ("report", "status")] == [{"uid": 0}] * 2
        assert subprocess.run(["true"], capture_output=True, check=False).returncode == 0


def test_reports_that_come_at_once_wait_in_the_kernel_and_get_no_thread(uids):
    uids["client"], threads = 0, []
    with Server(("127.0.0.1", 0), lambda *_: threads.append(threading.current_thread()) or {}) as server:
        agents = [_send(server.server_address, host, wire.pack({"request": "report"}, 0)) for host in range(1, 101)]
        for agent in agents:
            server.handle_request()
            with agent:
                assert wire.unpack(wire.receive(agent, 5, 1000))[1]["result"] == {}
    assert threads == [threading.current_thread()] * 100


def test_a_report_that_comes_in_two_parts_is_answered_and_delays_no_other(address, uids):
    uids["client"] = 0
    message = wire.pack({"request": "report", "arguments": {"node": "n1"}}, 0)
    with _send(address, 1, message[:-9]) as agent:
        assert Client(*address).ask("report", node="n2")["node"] == "n2"
        agent.sendall(message[-9:])
        assert wire.unpack(wire.receive(agent, 5, 1000))[1]["result"]["node"] == "n1"
