"""Write metrics for node_exporter's textfile collector."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Optional

from gpufleet.common.files import write_atomically
from gpufleet.common.service import ProblemLog

Sample = tuple[Mapping[str, object], Optional[float]]

STATUS_CODES = "0 ok, 1 warn, 2 fail, 3 unknown"


class MetricsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._problems = ProblemLog(f"{path}: cannot be written")
        self._is_first_write = True

    def write(self, lines: Iterable[str]) -> None:
        """A full disk is a fault to report, so it must not stop the service.

        Only the first write waits for the disk. A service soon writes again, but a backup or a campaign does not.
        """
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path, "".join(f"{line}\n" for line in lines), sync=self._is_first_write)
            self._is_first_write = False
            self._problems.report("")
        except OSError as error:
            self._problems.report(str(error.strerror))


def private_folder(metrics_dir: str | Path) -> Path:
    """For the metrics that name users and jobs."""
    return Path(f"{metrics_dir}-private")


def gauge(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    return _metric(name, "gauge", meaning, samples)


def counter(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    return _metric(f"{name}_total", "counter", meaning, samples)


def _metric(name: str, kind: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    """A missing value is left out, and not written as 0."""
    yield f"# HELP gpufleet_{name} {meaning}."
    yield f"# TYPE gpufleet_{name} {kind}"
    for labels, value in samples:
        if value is not None:
            pairs = ",".join(map(_label, labels, map(str, labels.values())))
            yield f"gpufleet_{name}{f'{{{pairs}}}' if pairs else ''} {value:.15g}"


@lru_cache(maxsize=1024)  # the same few labels come back in each sample and each pass
def _label(key: str, text: str) -> str:
    valid = text.encode(errors="replace").decode()
    escaped = valid.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'{key}="{escaped}"'
