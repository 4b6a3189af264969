"""Send requests to gpufleet-controller, the only part of gpufleet that drains and resumes faulty nodes."""

from __future__ import annotations

import os
import secrets
import socket
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError
from gpufleet.findings import Finding
from gpufleet.protocol import wire
from gpufleet.protocol.settings import SETTINGS_FILE, ServiceSettings

_CONNECT_TIMEOUT_S = 5
_GLANCE_S = 0.3  # a dead controller must not delay each command by the whole timeout
_ANSWER_TIMEOUT_S = 45
_MAX_ANSWER_BYTES = 64 * 2**20


class UnavailableError(UserError):
    """The service is not installed, or gave no answer that can be trusted. The request may have taken effect."""


class RefusedError(UserError):
    """The service understood the request, and refused it."""


class Client:
    """Any user may ask for `status` and `summary`, and about a job of their own. Other requests need root."""

    def __init__(self, host: str, port: int, timeout_s: float = _ANSWER_TIMEOUT_S, standby: str = "") -> None:
        self._hosts = [host, standby] if standby else [host]  # the one that answered last comes first
        self._port, self._timeout_s = port, timeout_s
        self._has_failed = False

    @classmethod
    def of(cls, settings: ServiceSettings, timeout_s: float) -> Client:
        return cls(settings.controller, settings.port, timeout_s, settings.standby)

    @classmethod
    def of_this_cluster(cls, path: Path = SETTINGS_FILE, timeout_s: float = _ANSWER_TIMEOUT_S) -> Client:
        if not path.exists():
            raise UnavailableError(
                f"{path} does not exist. Run this on a node of the cluster, after playbooks/health-service.yml."
            )
        return cls.of(ServiceSettings.load(path), timeout_s)

    def status(self, node: str | None = None) -> dict[str, Any]:
        """What `gpufleet status --json` prints."""
        return self.ask("status", node=node)

    def release(self, nodes: Iterable[str], by: str, skip_benchmark: bool = False) -> dict[str, str]:
        """What happens next to each node."""
        return dict(self.ask("release", nodes=list(nodes), by=by, skip_benchmark=skip_benchmark))

    def new_hardware(self, nodes: Iterable[str], by: str) -> dict[str, str]:
        """A release that also forgets the nodes' benchmark verdicts, and how often they were drained."""
        return dict(self.ask("new-hardware", nodes=list(nodes), by=by))

    def submit_benchmark(self, bad: Mapping[str, Finding], passed: Iterable[str]) -> None:
        """A bad node stays bad until it has passed. Leave out the suspect and the untested."""
        self.ask("benchmark", bad={node: finding.to_json() for node, finding in bad.items()}, passed=list(passed))

    def start_retest(self, node: str, borrower: str, seconds: float) -> None:
        """Resume a node that gpufleet drained, for a retest. Reserve it first. Calling again extends the retest."""
        self.ask("borrow", node=node, borrower=borrower, seconds=seconds)

    def start_acceptance(self, node: str, borrower: str, seconds: float, named: bool) -> None:
        """The same for an acceptance test. If an admin has `named` the node, the drain may be anybody's."""
        self.ask("borrow", node=node, borrower=borrower, seconds=seconds, accept=True, named=named)

    def submit_test_result(self, node: str, borrower: str, outcome: str, finding: Finding | None, **rest: Any) -> None:
        """Send it before `end_retest`. The `rest` is `named`, `keep_drained` and the path of the `report`."""
        found = finding and finding.to_json()
        self.ask("test-result", node=node, borrower=borrower, outcome=outcome, finding=found, **rest)

    def end_retest(self, node: str, borrower: str) -> None:
        """End a retest. Returns once the node is drained again or in service. Keep its reservation until then."""
        self.ask("give-back", node=node, borrower=borrower)

    def ask(self, request: str, **arguments: Any) -> dict[str, Any]:
        reply = self._reply_of_the_active({"request": request, "arguments": arguments})
        if "error" in reply:
            raise RefusedError(reply["error"])
        return dict(reply["result"])

    def _reply_of_the_active(self, content: dict[str, Any]) -> dict[str, Any]:
        """Of two controllers, only the active one listens."""
        hosts, causes, given_up = self._hosts, {}, set()
        for connect_s in (_GLANCE_S, _CONNECT_TIMEOUT_S) if hosts[1:] else (_CONNECT_TIMEOUT_S,):
            for host in (host for host in hosts if host not in given_up):
                try:
                    with self._connect(host, connect_s) as connection:
                        given_up.add(host)
                        reply = self._exchange(connection, content)
                except OSError as error:
                    causes[host] = f"{error.strerror or error}. On {host}, run: systemctl status gpufleet-controller"
                except UserError as error:
                    causes[host] = str(error)
                else:
                    self._hosts, self._has_failed = sorted(hosts, key=host.__ne__), False
                    return reply
        self._has_failed = not self._has_failed  # alternate: a firewall or container may refuse root's ports
        raise UnavailableError(
            "\n".join(f"cannot reach gpufleet-controller on {host}:{self._port}: {causes[host]}" for host in hosts)
        )

    def _connect(self, host: str, timeout_s: float) -> socket.socket:
        """Users may hold all of a host's connections. So after a failure, root uses a port that they cannot use."""
        source = ("", secrets.choice(wire.ROOT_PORTS)) if self._has_failed and os.geteuid() == wire.ROOT_UID else None
        return socket.create_connection((host, self._port), timeout_s, source)

    def _exchange(self, connection: socket.socket, content: dict[str, Any]) -> dict[str, Any]:
        nonce = secrets.token_hex(16)
        connection.settimeout(_CONNECT_TIMEOUT_S)
        connection.sendall(wire.pack({**content, "nonce": nonce}, wire.ROOT_UID))
        uid, reply = wire.unpack(wire.receive(connection, self._timeout_s, _MAX_ANSWER_BYTES))
        # Any user on the controller could listen on the port while the service is stopped.
        if uid != wire.ROOT_UID or reply.get("nonce") != nonce:
            raise UserError(
                f"the answer is not root's answer to this request (uid {uid}). See which program listens there."
            )
        return reply
