"""The nodes' image: a bare Debian, built here because there may be no registry to pull one from."""

from __future__ import annotations

import hashlib
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gpufleet.errors import UserError
from labctl.machine import DEBIAN_KEYRING
from labctl.shell import building, copy_for_everyone, output_of, podman, step
from labctl.state import CACHE, LAB_SOURCE, NAME, Shape

OVERLAY = LAB_SOURCE / "image"
BARE_OS = "systemd systemd-sysv dbus python3 python3-apt openssh-server sudo procps iproute2 nftables netbase less"
_CROWD_EXTRAS = "environment-modules"
_IDLE_UNITS = "apt-daily.timer apt-daily-upgrade.timer console-getty.service e2scrub_all.timer fstrim.timer"


@dataclass(frozen=True)
class Image:
    folder: Path

    @property
    def tag(self) -> str:
        return f"localhost/{NAME}:{self.folder.name}"

    @property
    def apt_sources(self) -> Path:
        """Where the image came from, before it was pointed at the lab's package source."""
        return self.folder / "sources.list"

    @property
    def installed_packages(self) -> Path:
        return self.folder / "status"


def image_for(shape: Shape) -> Image:
    packages = f"{BARE_OS} {_CROWD_EXTRAS}" if shape.crowd else BARE_OS
    image = Image(CACHE / "images" / f"{shape.release}-{fingerprint(packages, [OVERLAY])}")
    if not image.folder.exists():
        with step(f"Building a bare Debian {shape.release} image"), building(image.folder) as folder:
            bootstrap(shape.release, packages, [OVERLAY], folder / "image.tar")
    return image


def fingerprint(recipe: object, overlays: Iterable[Path]) -> str:
    files = [path.read_bytes() for overlay in overlays for path in sorted(overlay.rglob("*")) if path.is_file()]
    return hashlib.sha256(repr((recipe, _IDLE_UNITS, files)).encode()).hexdigest()[:12]


def load(image: Image) -> None:
    if not podman("images", "--quiet", image.tag):
        with step("Importing the image"):
            podman("import", "--change", f"LABEL={NAME}=1", image.folder / "image.tar", image.tag)


def bootstrap(release: str, packages: str, overlays: Iterable[Path], target: Path, *options: str) -> None:
    """Make a tar file or a folder, in the image's folder. The `options` are mmdebstrap's, and their hooks run last."""
    folder = target.parent
    for overlay in overlays:
        copy_for_everyone(overlay, folder / "overlay")
    here = shlex.quote(str(folder))
    hooks = (
        f'cp "$1/etc/apt/sources.list" "$1/var/lib/dpkg/status" {here}',
        f'cp -r {here}/overlay/. "$1"',
        'rm "$1"/etc/ssh/ssh_host_* && : >"$1/etc/resolv.conf"',
        'chroot "$1" systemctl enable lab-boot.service',
        f'chroot "$1" systemctl mask {_IDLE_UNITS}',
    )
    output_of(
        "mmdebstrap",
        "--variant=apt",
        f"--keyring={DEBIAN_KEYRING}",
        f"--include={packages}",
        *(f"--customize-hook={hook}" for hook in hooks),
        *options,
        release,
        target,
        *_debian_mirror(),
    )
    shutil.rmtree(folder / "overlay")


def _debian_mirror() -> list[str]:
    """This machine's own mirror if it runs Debian; otherwise mmdebstrap chooses."""
    try:
        return output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()[:1]
    except UserError:
        return []
