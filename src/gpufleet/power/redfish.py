"""Switch a node through Redfish. Only the BMC gets the login: no proxy, and no redirect to elsewhere."""

from __future__ import annotations

import base64
import http.client
import json
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urljoin, urlsplit

from gpufleet.power.bmc import TIMEOUT_S, Bmc, PowerRequest

_SYSTEMS = "/redfish/v1/Systems"
_MAX_ANSWER_BYTES = 2**20
_HTTPS_PORT = 443
_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 5
# The best first: not every BMC offers every type.
_RESET_TYPES = {
    PowerRequest.ON: ("On", "ForceOn"),
    PowerRequest.OFF: ("GracefulShutdown", "PushPowerButton"),
    PowerRequest.FORCE_OFF: ("ForceOff",),
}


class Redfish:
    def __init__(self, bmc: Bmc) -> None:
        self._bmc = bmc
        self._host, self._port, self._system_path = bmc.address

    def is_on(self) -> bool:
        with self._parsing_errors():
            return {"On": True, "PoweringOn": True, "PoweringOff": True, "Off": False}[self._system()["PowerState"]]

    def send(self, request: PowerRequest) -> None:
        with self._parsing_errors():
            action, types = self._system()["Actions"]["#ComputerSystem.Reset"], _RESET_TYPES[request]
            offered = action.get("ResetType@Redfish.AllowableValues", types)
            chosen = next((each for each in types if each in offered), types[0])
            self._ask(action["target"], {"ResetType": chosen})

    def system_uuid(self) -> str:
        with self._parsing_errors():
            return str(self._system().get("UUID") or "")

    def _system(self) -> Any:
        if not self._system_path:
            paths = [member["@odata.id"] for member in json.loads(self._ask(_SYSTEMS))["Members"]]
            if len(paths) != 1:  # as in a chassis of several nodes, or beside a GPU baseboard
                raise self._bmc.error(
                    f"{self._bmc.bmc} has {len(paths)} systems. Add the node's path to slurm_power_bmc: "
                    f"{' '.join(paths)}"
                )
            self._system_path = paths[0]
        return json.loads(self._ask(self._system_path))

    def _ask(self, path: str, body: dict[str, str] | None = None) -> bytes:
        """Some firmware redirects every path to the one with a slash at its end."""
        for _ in range(_MAX_REDIRECTS + 1):
            response, answer = self._exchange(path, body)
            is_done = bool(body) and response.status == HTTPStatus.SEE_OTHER
            if 200 <= response.status < 300 or is_done:
                return answer
            if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise self._bmc.error(f"{self._bmc.bmc} refuses the login. Check slurm_power_user and _password.")
            if response.status not in _REDIRECTS or not (location := response.getheader("Location")):
                raise self._bmc.error(
                    f"{self._bmc.bmc} answers {path} with {response.status}: {_error_message(answer)}"
                )
            path = self._redirected(path, location)
        raise self._bmc.error(f"{self._bmc.bmc} redirects {path} in a loop. Try slurm_power_method: ipmi.")

    def _redirected(self, path: str, location: str) -> str:
        """Another port is refused too: on the same address, it may be the BMC of another node."""
        asked = urlsplit(f"https://{self._bmc.bmc.partition('/')[0]}{path}")
        target = urlsplit(urljoin(asked.geturl(), location))
        if len({(url.scheme, url.hostname, url.port or _HTTPS_PORT) for url in (asked, target)}) > 1:
            raise self._bmc.error(
                f"{self._bmc.bmc} redirects to {target.scheme}://{target.netloc}, where the login is not sent. "
                "Set slurm_power_bmc to the address at which the BMC itself answers HTTPS."
            )
        return f"{target.path}?{target.query}" if target.query else target.path

    def _exchange(self, path: str, body: dict[str, str] | None) -> tuple[http.client.HTTPResponse, bytes]:
        login = base64.b64encode(f"{self._bmc.user}:{self._bmc.password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Accept": "application/json", "Content-Type": "application/json"}
        try:
            with closing(self._connection()) as connection:
                connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
                response = connection.getresponse()
                return response, response.read(_MAX_ANSWER_BYTES)
        except ssl.SSLCertVerificationError as error:
            raise self._bmc.error(
                f"{self._bmc.bmc} has a certificate that is not trusted ({error.verify_message}). "
                "Set slurm_power_redfish_ca."
            ) from error
        except (OSError, http.client.HTTPException) as error:
            raise self._bmc.error(f"{self._bmc.bmc} does not answer: {error}. Check the BMC's network.") from error

    def _connection(self) -> http.client.HTTPSConnection:
        context = ssl.create_default_context(cadata=self._bmc.redfish_ca or None)
        # Python 3.13's strict checks would reject most self-signed certificates of BMCs.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not self._bmc.redfish_verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return http.client.HTTPSConnection(self._host, self._port or _HTTPS_PORT, timeout=TIMEOUT_S, context=context)

    @contextmanager
    def _parsing_errors(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise self._bmc.error(
                f"{self._bmc.bmc} gives an answer that is not valid Redfish ({error!r}). Try slurm_power_method: ipmi."
            ) from error


def _error_message(answer: bytes) -> str:
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        error = json.loads(answer)["error"]
        details = error.get("@Message.ExtendedInfo")
        return str(details[0]["Message"] if details else error["message"])
    return "no cause given"
