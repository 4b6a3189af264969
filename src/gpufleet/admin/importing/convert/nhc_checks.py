"""Convert each of NHC's checks. The result is never stricter than the check was."""

from __future__ import annotations

import getopt
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

_SIZE = re.compile(r"([0-9]{1,15})([kmgt]?)b?", re.IGNORECASE)
_PERCENT = re.compile(r"([0-9]{1,2}|100)%")
_PORT = re.compile(r"([A-Za-z]\w*)(?::([0-9]+))?", re.ASCII)
_PATH = re.compile(r"/[\w.@+/-]*", re.ASCII)
_UNIT = re.compile(r"\w[\w.@-]*", re.ASCII)
_ASSIGNMENT = re.compile(r"export|\w+=.*")
# NHC looks for a process, and gpufleet asks systemd. These are known to have a unit.
_UNITS = {
    **{name: name for name in ("chronyd", "cron", "crond", "munge", "nscd", "nslcd", "ntpd", "slurmd", "sshd", "sssd")},
    **{name: name for name in ("nvidia-dcgm", "nvidia-fabricmanager", "nvidia-persistenced", "rpcbind", "rsyslog")},
    "automount": "autofs",
    "munged": "munge",
    "nv-fabricmanager": "nvidia-fabricmanager",
    "rsyslogd": "rsyslog",
}


PARTLY_CONVERTED = "partly"  # its value says which part of a check has no equivalent


class Expectation(NamedTuple):
    what: str  # cpus, memory_mb, gpus, port, mount, disk or service; or PARTLY_CONVERTED
    value: Any


class NoEquivalentError(Exception):
    """gpufleet has no equivalent for a check. The message says why."""


def expectations(words: Sequence[str]) -> list[Expectation]:
    if not words:
        raise NoEquivalentError("this is shell code, which gpufleet neither runs nor reads")
    name, *arguments = words
    if _ASSIGNMENT.fullmatch(name):
        raise NoEquivalentError("this sets an NHC variable")
    if name not in _CONVERTERS:
        raise NoEquivalentError(f"{name} has no equivalent" if _UNIT.fullmatch(name) else "this has no equivalent")
    try:
        return list(_CONVERTERS[name](arguments))
    except (ValueError, IndexError, getopt.GetoptError) as error:
        raise NoEquivalentError(f"{name} has no equivalent with these arguments") from error


def _matched(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if found := pattern.fullmatch(text):
        return found
    raise ValueError(text)


def _count(text: str) -> int:
    if not 0 < int(text) < 2**16:
        raise ValueError(text)
    return int(text)


def _kilobytes(size: str) -> int:
    number, unit = _matched(_SIZE, size).groups()
    return int(number) << 10 * "kmgt".index(unit.lower() or "k")


def _cpus(arguments: Sequence[str]) -> Iterator[Expectation]:
    sockets, cores, threads = map(_count, arguments)
    if cores % sockets or threads % cores:
        raise ValueError(arguments)
    yield Expectation("cpus", (sockets, cores // sockets, threads // cores))


def _memory(arguments: Sequence[str]) -> Iterator[Expectation]:
    """Gives the smallest size that passes. NHC takes a margin in percent from the memory that the node has."""
    least, margin = _kilobytes(arguments[0]), [*arguments[2:], "0"][0]
    percent = _PERCENT.fullmatch(margin)
    kilobytes = least * 100 // (100 + int(percent[1])) if percent else least - _kilobytes(margin)
    if not 0 < kilobytes < 2**40:
        raise ValueError(arguments)
    yield Expectation("memory_mb", kilobytes // 1024)


def _gpus(arguments: Sequence[str]) -> Iterator[Expectation]:
    yield Expectation("gpus", _count(arguments[0]))


def _port(arguments: Sequence[str]) -> Iterator[Expectation]:
    rate, device = [*arguments, "", ""][:2]
    name = "/".join(filter(None, _matched(_PORT, device).groups())) if device else ""
    yield Expectation("port", (name, _count(rate.partition(".")[0]) if rate else 0))


def _mounts(arguments: Sequence[str]) -> Iterator[Expectation]:
    if arguments[0].startswith("/"):  # the older form: PATH SOURCE TYPE OPTIONS
        options, paths = list(zip(("-s", "-t", "-o"), arguments[1:])), [arguments[0]]
    else:
        options, paths = getopt.getopt(list(arguments), "0rE:F:O:e:f:o:s:t:")
    paths += [value for option, value in options if option in ("-f", "-F")]
    if not paths or ("-0", "") in options or any(option == "-t" and "autofs" in value for option, value in options):
        raise ValueError(arguments)
    for path in paths:
        yield Expectation("mount", _matched(_PATH, path)[0].rstrip("/") or "/")
    if any(option not in ("-f", "-F") for option, _ in options):
        yield Expectation(
            PARTLY_CONVERTED, "health_mounts only checks that it is mounted and responds, and mounts nothing"
        )


def _used(arguments: Sequence[str]) -> Iterator[Expectation]:
    path, most = arguments
    yield Expectation("disk", (_matched(_PATH, path)[0], int(_matched(_PERCENT, most)[1])))


def _free(arguments: Sequence[str]) -> Iterator[Expectation]:
    path, least = arguments
    yield from _used([path, f"{100 - int(_matched(_PERCENT, least)[1])}%"])


def _service(arguments: Sequence[str]) -> Iterator[Expectation]:
    """With -S, -r or -c, NHC treats the name as a service. With -k, -s or -E, the process must not run."""
    pairs, (name,) = getopt.getopt(list(arguments), "0SrcskfVvu:d:m:e:E:")
    options = {option for option, _ in pairs}
    if options & {"-0", "-k", "-s", "-E"}:
        raise ValueError(arguments)
    if name not in _UNITS and not options & {"-S", "-r", "-c"}:
        raise NoEquivalentError("this names a process, but health_services needs the name of its systemd unit")
    yield Expectation("service", _UNITS.get(name) or _matched(_UNIT, name)[0])
    if options & {"-S", "-r", "-c", "-e"}:
        yield Expectation(PARTLY_CONVERTED, "health_services only checks that it runs, and starts nothing")


def _daemon(arguments: Sequence[str]) -> Iterator[Expectation]:
    return _service(arguments[:1])


def _built_in(_: Sequence[str]) -> Iterator[Expectation]:
    """Every node gets these checks, if it has the hardware."""
    return iter(())


_CONVERTERS: Mapping[str, Callable[[Sequence[str]], Iterator[Expectation]]] = {
    "check_hw_cpuinfo": _cpus,
    "check_hw_physmem": _memory,
    "check_hw_ib": _port,
    "check_ps_service": _service,
    "check_ps_daemon": _daemon,
    **dict.fromkeys(("check_gpu_count", "check_nv_gpu_count"), _gpus),
    **dict.fromkeys(("check_fs_mount", "check_fs_mount_rw", "check_fs_mount_ro"), _mounts),
    **dict.fromkeys(("check_fs_used", "check_fs_iused"), _used),
    **dict.fromkeys(("check_fs_free", "check_fs_ifree"), _free),
    **dict.fromkeys(("check_nv_healthmon", "check_nvsmi_healthmon", "check_gpu_xid", "check_gpu_ecc"), _built_in),
    **dict.fromkeys(("check_gpu_clock_throttling", "check_ib_link_flapping"), _built_in),
}
