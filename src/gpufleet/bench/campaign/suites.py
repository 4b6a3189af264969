"""Define and check the suites of benchmark/suites.yml and benchmark_suites."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from gpufleet.bench.trainer import MODES, training_rows
from gpufleet.errors import UserError

SHAPES = ("node", "pairs", "rails", "sweep")
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "alltoall")

_SIZE = re.compile(r"([1-9][0-9]{0,14})([KMGT]?)")


@dataclass(frozen=True)
class NcclTest:
    shape: str = ""
    collectives: tuple[str, ...] = ("all_reduce",)
    gpus: Any = "all"  # or a number
    min_size: Any = "512M"  # each size may also be a number of bytes
    max_size: Any = "8G"
    iterations: int = 20
    time_limit_s: int = 300

    def __post_init__(self) -> None:
        _require(self.shape in SHAPES, "shape", self.shape, f"one of {', '.join(SHAPES)}")
        is_known = _is_list_of_names(self.collectives) and set(self.collectives) <= set(COLLECTIVES)
        _require(is_known, "collectives", self.collectives, f"a list with some of {', '.join(COLLECTIVES)}")
        _require(self.gpus == "all" or _is_count(self.gpus), "gpus", self.gpus, 'a number above 0, or "all"')
        is_rising = size_in_bytes(self.min_size) <= size_in_bytes(self.max_size)
        _require(is_rising, "min_size", self.min_size, f"at most max_size, which is {self.max_size}")
        _require_counts(self, "iterations", "time_limit_s")

    def gpus_of(self, installed: int) -> int:
        return installed if self.gpus == "all" else min(int(self.gpus), installed)


@dataclass(frozen=True)
class FioTest:
    jobs: tuple[str, ...] = ()
    size: Any = "4G"
    runtime_s: int = 15
    direct: bool = True
    time_limit_s: int = 300

    def __post_init__(self) -> None:
        _require(_is_list_of_names(self.jobs), "jobs", self.jobs, "a list of names of files in benchmark/fio/")
        _require(size_in_bytes(self.size) >= 2**20, "size", self.size, "at least 1M")
        _require(isinstance(self.direct, bool), "direct", self.direct, "true or false")
        _require_counts(self, "runtime_s", "time_limit_s")
        _require(self.time_limit_s > self.runtime_s, "time_limit_s", self.time_limit_s, "longer than runtime_s")


@dataclass(frozen=True)
class TrainingTest:
    modes: tuple[str, ...] = MODES
    rows: int = 671
    features: int = 800
    targets: int = 8
    epochs: int = 100
    batch: int = 64
    seed: int = 1
    logical_cpus: int = 2
    time_limit_s: int = 600

    def __post_init__(self) -> None:
        is_known = _is_list_of_names(self.modes) and len(set(self.modes) & set(MODES)) == len(self.modes)
        _require(is_known, "modes", self.modes, f"a list with some of {', '.join(MODES)}, each once")
        _require_counts(self, "rows", "features", "targets", "epochs", "batch", "logical_cpus", "time_limit_s")
        _require(type(self.seed) is int and 0 <= self.seed < 2**31, "seed", self.seed, "a whole number below 2^31")
        _require(self.rows >= 50, "rows", self.rows, "at least 50, so that enough rows remain to test the model")
        most = training_rows(self.rows)
        _require(2 <= self.batch <= most, "batch", self.batch, f"from 2 to {most}, the rows that are trained on")

    @property
    def recipe(self) -> dict[str, Any]:
        """The settings that are the same for every mode."""
        return {name: value for name, value in asdict(self).items() if name not in ("modes", "time_limit_s")}


@dataclass(frozen=True)
class Suite:
    nccl: tuple[NcclTest, ...] = ()
    fio: FioTest | None = None
    training: TrainingTest | None = None

    @classmethod
    def from_yaml(cls, name: str, entry: Any) -> Suite:
        """Check a suite as the admin wrote it, and fill in the defaults."""
        try:
            given = _arguments(cls, entry)
            tests = given.get("nccl", ())
            _require(isinstance(tests, tuple), "nccl", tests, "a list of tests")
            training = given.get("training")
            suite = cls(
                nccl=tuple(NcclTest(**_arguments(NcclTest, test)) for test in tests),
                fio=FioTest(**_arguments(FioTest, given["fio"])) if given.get("fio") else None,
                training=None if training is None else TrainingTest(**_arguments(TrainingTest, training)),
            )
            is_of_one_kind = bool(suite.nccl or suite.fio) != bool(suite.training)
            _require(is_of_one_kind, "its content", entry, "nccl, fio or both, or training alone")
        except UserError as error:
            raise UserError(f"Suite {name}, in benchmark/suites.yml or benchmark_suites: {error}") from None
        return suite

    def shaped(self, *shapes: str) -> list[NcclTest]:
        return [test for test in self.nccl if test.shape in shapes]


def size_in_bytes(size: object) -> int:
    match = _SIZE.fullmatch(str(size))
    if not match:
        raise UserError(f"{size!r} is not a size. Write it like 512M or 8G.")
    return int(match[1]) << {"": 0, "K": 10, "M": 20, "G": 30, "T": 40}[match[2]]


def _arguments(kind: type, entry: Any) -> dict[str, Any]:
    known = [key.name for key in fields(kind)]
    _require(isinstance(entry, Mapping), "an entry", entry, f"a mapping with some of the keys {', '.join(known)}")
    for key in entry:
        _require(key in known, "a key", key, f"one of {', '.join(known)}")
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _is_list_of_names(value: object) -> bool:
    names = value if isinstance(value, tuple) else ()
    return bool(names) and all(isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name) for name in names)


def _require_counts(test: object, *keys: str) -> None:
    for key in keys:
        _require(_is_count(getattr(test, key)), key, getattr(test, key), "a whole number above 0")


def _require(holds: bool, key: str, value: object, wanted: str) -> None:
    if not holds:
        raise UserError(f"{key} is {list(value) if isinstance(value, tuple) else value!r}. Make it {wanted}.")
