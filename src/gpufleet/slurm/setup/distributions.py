"""List Slurm's packages and folders for each family of distributions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

HELPERS = ("munge", "logrotate")  # not held, so that they get security updates


@dataclass(frozen=True)
class System:
    packages: Mapping[str, Sequence[str]]  # by part; all of them are held
    state_folder: str
    spool_folder: str

    def packages_for(self, parts: Iterable[str], overrides: Mapping[str, Sequence[str]]) -> list[str]:
        packages = {**self.packages, **overrides}
        return [package for part in parts for package in packages[part]]


SYSTEMS = {
    "Debian": System(
        # Debian's package `slurm` is an unrelated network monitor.
        packages={
            "client": ["slurm-client", "slurm-wlm-basic-plugins"],
            "controller": ["slurmctld"],
            "database": ["slurmdbd"],
            "node": ["slurmd"],
            "pam": ["libpam-slurm-adopt"],
        },
        state_folder="/var/lib/slurm/slurmctld",
        spool_folder="/var/lib/slurm/slurmd",
    ),
    "RedHat": System(
        packages={
            "client": ["slurm"],
            "controller": ["slurm-slurmctld"],
            "database": ["slurm-slurmdbd"],
            "node": ["slurm-slurmd"],
            "pam": ["slurm-pam_slurm"],
        },
        state_folder="/var/spool/slurm/ctld",
        spool_folder="/var/spool/slurm/d",
    ),
}
