"""Two simulated BMCs that others wrote, on loopback: OpenIPMI's ipmi_sim and OpenStack's sushy-emulator."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import UUID

import pytest

from gpufleet.power.bmc import Bmc
from labctl.bmc import make_certificate

USER, PASSWORD = "operator", "s3cret$word"
SYSTEM_UUID = UUID("4c4c4544-0031-5710-804a-b4c04f4e3432")
SUSHY = Path(os.environ.get("GPUFLEET_SUSHY", Path(__file__).parents[2] / ".venv-sushy"))

LAN_CONF = """\
name "simulated"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 {port}
  priv_limit admin
  allowed_auths_operator md5
  guid {guid}
endlan
chassis_control "{folder}/chassis"
user 2 true "{user}" "{password}" operator 10 md5
"""
# ipmi_sim calls this with `get power`, `set power 0`, `set power 1` or `set shutdown 1`.
CHASSIS = """\
#!/bin/sh
cd "$(dirname "$0")"
case "$1 $2" in
    "get power") echo "power:$(cat power)" ;;
    "set power") echo "$3" >power; echo "$*" >>orders ;;
    "set shutdown") [ ! -e no-shutdown ] || exit 1; echo 0 >power; echo "$*" >>orders ;;
esac
"""


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is missing. Run: make bmc-test", pytrace=False)


def free_port(kind):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(argv, folder, protocol, port):
    log = folder / "log"
    with log.open("w") as output, subprocess.Popen(argv, cwd=folder, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + 60
            while f":{port:04X} 00000000:0000" not in Path("/proc/net", protocol).read_text():
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield
        finally:
            server.kill()


@pytest.fixture
def ipmi_sim(tmp_path):
    """The machine is on. tmp_path/orders gets a line for each order. ipmitool's first call takes it 10 s."""
    program("ipmitool")
    port, guid = free_port(socket.SOCK_DGRAM), SYSTEM_UUID.bytes[::-1].hex()  # in the order that IPMI prescribes
    files = {
        "lan.conf": LAN_CONF.format(port=port, guid=guid, folder=tmp_path, user=USER, password=PASSWORD),
        "commands": "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 1 1 0 0x80 0 0\nmc_enable 0x20\n",
        "chassis": CHASSIS,
        "power": "1\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "chassis").chmod(0o755)
    with serving([program("ipmi_sim"), "-n", "-c", "lan.conf", "-f", "commands", "-s", "."], tmp_path, "udp", port):
        yield Bmc("ipmi", f"127.0.0.1:{port}", USER, PASSWORD)


@pytest.fixture
def sushy_systems():
    return [SYSTEM_UUID]


@pytest.fixture
def sushy(tmp_path, sushy_systems):
    """The machines are on. Each takes up to 11 s to follow an order."""
    emulator, port = program(str(SUSHY / "bin/sushy-emulator")), free_port(socket.SOCK_STREAM)
    make_certificate("127.0.0.1", tmp_path / "bmc.pem")
    hashing = f"import bcrypt; print(bcrypt.hashpw({PASSWORD.encode()}, bcrypt.gensalt(4)).decode())"
    hashed = subprocess.check_output([SUSHY / "bin/python", "-c", hashing], text=True)
    (tmp_path / "users").write_text(f"{USER}:{hashed}")
    settings = {
        "LISTEN_IP": "127.0.0.1",
        "LISTEN_PORT": port,
        "SSL_CERT": "bmc.pem",
        "SSL_KEY": "bmc.key",
        "AUTH_FILE": "users",
        "STATE_DIR": str(tmp_path),
        "FAKE_SYSTEMS": [{"uuid": str(uuid), "name": uuid.hex, "power_state": "On"} for uuid in sushy_systems],
    }
    (tmp_path / "conf").write_text("".join(f"SUSHY_EMULATOR_{name} = {value!r}\n" for name, value in settings.items()))
    with serving([emulator, "--fake", "--config", "conf"], tmp_path, "tcp", port):
        yield Bmc("redfish", f"127.0.0.1:{port}", USER, PASSWORD, redfish_ca=(tmp_path / "bmc.pem").read_text())


@pytest.fixture(params=["ipmi_sim", "sushy"])
def bmc(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def system_uuid():
    return SYSTEM_UUID
