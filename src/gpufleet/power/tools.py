"""Switch a node with ipmitool or a site's command. The password goes in the environment, not in `ps`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from gpufleet.common import process
from gpufleet.power.bmc import TIMEOUT_S, Bmc, BmcError, PowerRequest

# `mc guid` guesses at the order of the bytes, and differently in each release of ipmitool.
_GET_SYSTEM_GUID = ("raw", "0x06", "0x37")
_NO_SUCH_COMMAND = "rsp=0xc1"
_NO_SESSION = "Unable to establish"
_NO_LIST_OF_CIPHERS = "Unable to Get Channel Cipher Suites"
_IPMI_VERBS = {PowerRequest.ON: "on", PowerRequest.OFF: "soft", PowerRequest.FORCE_OFF: "off"}


class Ipmi:
    def __init__(self, bmc: Bmc) -> None:
        self._bmc = bmc
        self._cipher: tuple[str, ...] = ()

    def is_on(self) -> bool:
        return _says_on(self._bmc, "ipmitool", self._call("chassis", "power", "status"))

    def send(self, request: PowerRequest) -> None:
        self._call("chassis", "power", _IPMI_VERBS[request])

    def system_uuid(self) -> str:
        try:
            return "".join(self._call(*_GET_SYSTEM_GUID).split())
        except BmcError as error:
            if _NO_SUCH_COMMAND in str(error):
                return ""
            raise

    def _call(self, *command: str) -> str:
        """ipmitool waits 10 s for a BMC that does not list its ciphers, and then uses suite 3. So remember that."""
        host, port, _ = self._bmc.address
        login = ("-I", "lanplus", "-H", host, "-p", str(port or 623), "-U", self._bmc.user, "-L", "OPERATOR", "-E")
        argv = ["ipmitool", *login, *self._cipher, *command]
        try:
            output = _run(self._bmc, argv, {"IPMI_PASSWORD": self._bmc.password})
        except BmcError as error:
            self._cipher = ()
            if _NO_SESSION not in str(error):
                raise
            raise self._bmc.error(
                f"{self._bmc.bmc} opens no IPMI session. Check slurm_power_user and _password, "
                "the BMC's network, and that it has IPMI over LAN turned on."
            ) from error
        if _NO_LIST_OF_CIPHERS in output.stderr:
            self._cipher = ("-C", "3")
        return output.stdout


class SiteCommand:
    def __init__(self, bmc: Bmc, node: str) -> None:
        self._bmc, self._node = bmc, node

    def is_on(self) -> bool:
        return _says_on(self._bmc, self._bmc.command, self._call("status"))

    def send(self, request: PowerRequest) -> None:
        self._call(request.value)

    def system_uuid(self) -> str:
        return ""

    def _call(self, verb: str) -> str:
        bmc = self._bmc
        login = {"GPUFLEET_BMC": bmc.bmc, "GPUFLEET_BMC_USER": bmc.user, "GPUFLEET_BMC_PASSWORD": bmc.password}
        return _run(bmc, [bmc.command, verb, self._node], login).stdout


def _run(bmc: Bmc, argv: Sequence[str], environment: Mapping[str, str]) -> process.Output:
    try:
        output = process.run(argv, TIMEOUT_S, env={**os.environ, **environment})
    except process.ToolError as error:
        raise bmc.error(str(error)) from error
    if output.exit_code:
        raise bmc.error(f"{argv[0]} exited with {output.exit_code}: {output.stderr.strip() or output.stdout}")
    return output


def _says_on(bmc: Bmc, tool: str, output: str) -> bool:
    last_word = "".join(output.lower().split()[-1:])
    if last_word not in ("on", "off"):
        raise bmc.error(f"the last word of the status from {tool} must be on or off: {output}")
    return last_word == "on"
