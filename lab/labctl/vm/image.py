"""The disk that both hosts start from: the containers' bare Debian, with a kernel and an NFS server."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from labctl import images
from labctl.shell import building, output_of, step
from labctl.state import CACHE, LAB_SOURCE

_RELEASE = "bookworm"
_OVERLAYS = (images.OVERLAY, LAB_SOURCE / "vm-image")
_MACHINE = "linux-image-amd64 initramfs-tools zstd udev kmod systemd-container nfs-kernel-server ethtool"
# An emulated processor would take minutes to install these. site.yml still installs Slurm's daemons and munge.
_UNPACKED_AHEAD = (
    "mariadb-server slurm-wlm-basic-plugins prometheus-node-exporter chrony logrotate environment-modules fio "
    "libpam-systemd libpmix-dev"
)
_PACKAGES = f"{images.BARE_OS} {_MACHINE} {_UNPACKED_AHEAD}"
_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/locale/*", "/lib/modules/*/drivers/gpu/*", "/lib/modules/*/sound/*")
# site.yml must enable those that it needs. The kernel's command line starts NFS, on gpu1 alone.
_NOT_ENABLED = "mariadb prometheus-node-exporter chrony nfs-server nfs-blkmap nfs-client.target rpcbind rpcbind.socket"
_LAST_STEPS = f"""
systemctl disable {_NOT_ENABLED}
systemctl enable systemd-networkd.service
systemctl mask systemd-networkd-wait-online.service
rm /etc/hostname
mkdir /srv/home /srv/lab
useradd --uid 1000 --groups sudo --shell /bin/bash --create-home --key HOME_MODE=0700 admin
mv /home/admin /srv/home
install -D /dev/null /var/lib/systemd/linger/admin  # or each login would start a user manager
update-initramfs -c -k "$(ls /lib/modules)"
"""
# It would make a large initramfs, before the overlay has said what belongs in it.
_INITRAMFS_HOOK = "/etc/kernel/postinst.d/initramfs-tools"
_OPTIONS = (
    *(f"--dpkgopt=path-exclude={pattern}" for pattern in _LEFT_OUT),
    f'--essential-hook=chroot "$1" dpkg-divert --no-rename --divert /etc/kernel/unused {_INITRAMFS_HOOK}',
    f'--customize-hook=chroot "$1" sh -ec {shlex.quote(_LAST_STEPS)}',
)


class Image(images.Image):
    @property
    def disk(self) -> Path:
        return self.folder / "image.ext4"

    @property
    def kernel(self) -> Path:
        return self.folder / "vmlinuz"

    @property
    def initramfs(self) -> Path:
        return self.folder / "initrd.img"


def built() -> Image:
    image = Image(CACHE / "vm" / f"{_RELEASE}-{images.fingerprint((_PACKAGES, _OPTIONS), _OVERLAYS)}")
    if not image.folder.exists():
        with step(f"Building a Debian {_RELEASE} disk"), building(image.folder) as folder:
            _build(Image(folder))
    return image


def _build(image: Image) -> None:
    root = image.folder / "root"
    images.bootstrap(_RELEASE, _PACKAGES, _OVERLAYS, root, *_OPTIONS)
    for file in (image.kernel, image.initramfs):
        next(root.glob(f"boot/{file.name}-*")).rename(file)
    output_of("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", root, image.disk, "4G")
    shutil.rmtree(root)
