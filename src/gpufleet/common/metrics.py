"""Metrics for node_exporter's textfile collector. A file outlives its writer, so each says when it was written."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Optional

from gpufleet.common.files import write_atomically

Sample = tuple[Mapping[str, object], Optional[float]]

STATUS_CODES = "0 ok, 1 warn, 2 fail, 3 unknown"

_log = logging.getLogger(__name__)


class MetricsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_failing = False

    def write(self, lines: Iterable[str]) -> None:
        """A full disk is a fault to report, so it must not stop the service."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path, "".join(f"{line}\n" for line in lines))
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                _log.error("%s: cannot be written: %s", self._path, error.strerror)
            self._is_failing = True


def gauge(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    return _metric(name, "gauge", meaning, samples)


def counter(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    return _metric(f"{name}_total", "counter", meaning, samples)


def _metric(name: str, kind: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    """A reading that is missing is left out, and not passed off as 0."""
    yield f"# HELP gpufleet_{name} {meaning}."
    yield f"# TYPE gpufleet_{name} {kind}"
    for labels, value in samples:
        if value is not None:
            pairs = ",".join(f'{key}="{_escaped(str(text))}"' for key, text in labels.items())
            yield f"gpufleet_{name}{f'{{{pairs}}}' if pairs else ''} {value:.15g}"


def _escaped(text: str) -> str:
    valid = text.encode(errors="replace").decode()
    return valid.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
