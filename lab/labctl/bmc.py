"""Simulated BMCs: just enough Redfish to stop and start the lab's GPU nodes, and no other container."""

from __future__ import annotations

import base64
import json
import secrets
import ssl
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Protocol
from uuid import NAMESPACE_DNS, uuid5

from gpufleet.common.files import write_atomically
from gpufleet.errors import UserError
from labctl import access
from labctl.shell import output_of, podman
from labctl.state import NAME, STATE, Lab

COMMAND = (sys.executable, "-B", "-m", "labctl.bmc")
VARIABLES = STATE / "bmc.json"
USER = "operator"

_BASE_PORT = 8000  # gpu1's BMC is on 8001
_SYSTEM = "/redfish/v1/Systems/1"
_RESET = f"{_SYSTEM}/Actions/ComputerSystem.Reset"
_SHUTDOWN_LIMIT_S = {"GracefulShutdown": 60, "ForceOff": 0}
_POWER_WAS_OFF = "/var/lib/simulated-power-loss"  # for the simulated hardware, when it boots


class Machine(Protocol):
    uuid: str

    def is_on(self) -> bool: ...

    def reset(self, kind: str) -> None: ...


class Container:
    """It is found by the lab's label and then known by its id, so a namesake is never touched."""

    def __init__(self, lab: Lab, node: str) -> None:
        self.uuid = str(uuid5(NAMESPACE_DNS, node))  # as the simulated hardware has it
        ours = f"--filter=label={NAME}=1", f"--filter=name=^{lab.container(node)}$"
        self._id = podman("ps", "--all", "--quiet", "--no-trunc", *ours)
        if not self._id:
            raise UserError(f"{node} has no container. Run: lab/lab down && lab/lab up")

    def is_on(self) -> bool:
        return access.podman_outside("inspect", "--format", "{{.State.Status}}", self._id) not in ("exited", "created")

    def reset(self, kind: str) -> None:
        if kind in _SHUTDOWN_LIMIT_S:
            access.podman_outside("stop", f"--time={_SHUTDOWN_LIMIT_S[kind]}", self._id)
        elif not self.is_on():
            with tempfile.NamedTemporaryFile() as mark:
                access.podman_outside("cp", mark.name, f"{self._id}:{_POWER_WAS_OFF}")
            access.podman_outside("start", self._id)


class Bmc(ThreadingHTTPServer):
    def __init__(self, address: tuple[str, int], machine: Machine, password: str, certificate: Path) -> None:
        super().__init__(address, _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.machine = machine
        self.redirects: dict[str, tuple[int, str]] = {}  # by path: a status and a location, as some firmware has
        self.login = "Basic " + base64.b64encode(f"{USER}:{password}".encode()).decode()
        self.orders = ThreadPoolExecutor(1)  # a BMC answers at once, and the node follows in its own time

    @contextmanager
    def running(self) -> Iterator[Bmc]:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        with self, self.orders:
            try:
                yield self
            finally:
                self.shutdown()

    def carry_out(self, kind: str) -> None:
        try:
            self.machine.reset(kind)
        except UserError as error:
            print(f"lab: {error}", flush=True)


class _Handler(BaseHTTPRequestHandler):
    server: Bmc

    def do_GET(self) -> None:
        if not self._is_logged_in() or self._is_redirected():
            return
        if self.path.rstrip("/") == "/redfish/v1/Systems":
            self._answer(HTTPStatus.OK, {"Members": [{"@odata.id": _SYSTEM}]})
        elif self.path.rstrip("/") == _SYSTEM:
            reset = {"target": _RESET, "ResetType@Redfish.AllowableValues": ["On", *_SHUTDOWN_LIMIT_S]}
            state = "On" if self.server.machine.is_on() else "Off"
            system = {"Model": "Simulated", "PowerState": state, "Actions": {"#ComputerSystem.Reset": reset}}
            self._answer(HTTPStatus.OK, {**system, "UUID": self.server.machine.uuid})
        else:
            self._refuse(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        try:
            kind = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["ResetType"]
        except (KeyError, TypeError, ValueError):
            kind = None
        if not self._is_logged_in() or self._is_redirected():
            return
        if self.path.rstrip("/") != _RESET:
            self._refuse(HTTPStatus.NOT_FOUND)
        elif kind not in ("On", *_SHUTDOWN_LIMIT_S):
            self._refuse(HTTPStatus.BAD_REQUEST)
        else:
            self.server.orders.submit(self.server.carry_out, kind)
            self._answer(HTTPStatus.ACCEPTED, {})

    def log_message(self, format: str, *args: Any) -> None:
        """The programs log what they ask for, on ctl."""

    def _is_logged_in(self) -> bool:
        is_known = secrets.compare_digest(self.headers.get("Authorization", "").encode(), self.server.login.encode())
        if not is_known:
            self._refuse(HTTPStatus.UNAUTHORIZED)
        return is_known

    def _is_redirected(self) -> bool:
        if redirect := self.server.redirects.get(self.path):
            status, location = redirect
            self.send_response(status)
            self.send_header("Location", location)
            self.end_headers()
        return bool(redirect)

    def _refuse(self, status: HTTPStatus) -> None:
        self._answer(status, {"error": {"message": status.phrase}})

    def _answer(self, status: HTTPStatus, document: dict[str, Any]) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def make_certificate(address: str, path: Path) -> None:
    """Its key goes beside it."""
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", path.with_suffix(".key"))
    names = ("-subj", "/CN=Simulated BMC", "-addext", f"subjectAltName=IP:{address}")
    output_of("openssl", "req", "-x509", "-days", "3650", *key, *names, "-out", path)


@contextmanager
def serving(lab: Lab) -> Iterator[dict[str, Bmc]]:
    """Within the lab's namespace. VARIABLES then holds what Ansible needs to know of the BMCs."""
    certificate = STATE / "bmc.pem"
    if not VARIABLES.exists():
        make_certificate(lab.admin_address, certificate)
        variables = {
            "slurm_power_bmc": f"{lab.admin_address}:{{{{ {_BASE_PORT} + inventory_hostname[3:] | int }}}}",
            "slurm_power_user": USER,
            "slurm_power_password": secrets.token_hex(12),
            "slurm_power_redfish_ca": certificate.read_text(),
        }
        write_atomically(VARIABLES, json.dumps(variables, indent=2), 0o600)
    password = json.loads(VARIABLES.read_text())["slurm_power_password"]
    with ExitStack() as stack:
        yield {
            node: stack.enter_context(
                Bmc((lab.admin_address, port), Container(lab, node), password, certificate).running()
            )
            for port, node in enumerate(lab.shape.groups.get("compute", []), _BASE_PORT + 1)
        }


def main() -> None:
    with serving(Lab.load()) as bmcs:
        print(f"{len(bmcs)} simulated BMCs answer until Ctrl-C. To use them, in another terminal:")
        print(f"  lab/lab play playbooks/site.yml -e @{VARIABLES} -e slurm_power_saving=true", flush=True)
        with suppress(KeyboardInterrupt):
            threading.Event().wait()


if __name__ == "__main__":
    try:
        main()
    except (UserError, OSError) as error:
        sys.exit(f"lab: {error}")
