"""Where the lab keeps its things, and what it knows about the running cluster."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from gpufleet.common.files import write_atomically
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError

NAME = "gpufleet-lab"
REPOSITORY = Path(__file__).resolve().parents[2]
LAB_SOURCE = REPOSITORY / "lab"

# Containers belong to the machine and not to a checkout, and so do these.
CACHE = Path("/var/cache", NAME)
STATE = Path("/var/lib", NAME)
KEYS = STATE / "keys"
HARDWARE = STATE / "hardware"
SOCKETS = STATE / "sockets"
SSH_CONFIG = STATE / "ssh_config"
INVENTORY = STATE / "hosts.ini"
_RECORD = STATE / "lab.json"


@dataclass(frozen=True)
class Shape:
    release: str = "bookworm"
    gpu_nodes: int = 5
    crowd: int = 0  # this many hosts that run only sshd, in place of the cluster
    standby: bool = False

    @property
    def groups(self) -> dict[str, list[str]]:
        if self.crowd:
            return {"crowd": [f"node{number:03}" for number in range(1, self.crowd + 1)]}
        compute = [f"gpu{number}" for number in range(1, self.gpu_nodes + 1)]
        controllers, monitoring = (["ctl", "ctl2"], "login") if self.standby else (["ctl"], "ctl")
        return {"slurm_controller": controllers, "monitoring": [monitoring], "login": ["login"], "compute": compute}

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(node for members in self.groups.values() for node in members))


@dataclass(frozen=True)
class Lab:
    """Saved as the last step of a start, so a lab without a record is the remains of an interrupted one."""

    shape: Shape
    addresses: dict[str, str]
    admin_address: str
    image_folder: str

    @staticmethod
    def is_up() -> bool:
        return _RECORD.exists()

    @staticmethod
    def forget() -> None:
        _RECORD.unlink(missing_ok=True)

    @classmethod
    def load(cls) -> Lab:
        if not cls.is_up():
            raise UserError("The lab is not running. Start it with: lab/lab up")
        record = json.loads(_RECORD.read_text())
        return cls(Shape(**record.pop("shape")), **record)

    def save(self) -> None:
        write_atomically(_RECORD, json.dumps(asdict(self), indent=2))

    def container(self, node: str) -> str:
        if node not in self.addresses:
            raise UserError(f"The lab has no node {node!r}. Its nodes are {fold(self.addresses)}.")
        return container_name(node)


def container_name(node: str) -> str:
    return f"{NAME}-{node}"
