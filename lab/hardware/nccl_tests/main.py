"""One task of a test: a thread for each of its GPUs, each of them a rank."""

from __future__ import annotations

import getopt
import os
import socket
import threading
import time
from collections.abc import Sequence
from typing import NoReturn

from simulator.machine import Machine
from simulator.throughput import HANG, ON_SOCKETS, WRONG_VALUES

from nccl_tests import debug, table
from nccl_tests.collectives import COLLECTIVES, ELEMENT_BYTES, Chunks, chunk, count_wrong
from nccl_tests.options import Options, Task, usage
from nccl_tests.ranks import Fabric, Meeting

_EXIT_CODES = {"CUDA": 2, "NCCL": 3}
_EXIT_WRONG_VALUES = 7
_EXIT_BAD_SIZE = 255
_LAST_WORDS_S = 0.5  # srun may drop what the other ranks printed just before one fails


class _Rank(threading.Thread):
    def __init__(self, test: str, options: Options, task: Task, number: int, size: int, device: table.Device) -> None:
        super().__init__()
        self._test, self._options, self._task, self._device = test, options, task, device
        self._number, self._size = number, size
        self._collective = COLLECTIVES[test]
        self.timings: list[table.Timing] = []

    def run(self) -> None:
        try:
            self._meeting = Meeting(self._number, self._size, self._task.meeting_point)
            devices = [table.Device(*device) for device in self._meeting.share(self._device)]
            self._print(table.header(self._test, self._options, devices))
            if HANG.exists():
                threading.Event().wait()
            self._fabric = Fabric(self._meeting, self._choose_network(devices))
            for size in self._options.sizes():
                self._measure(max(1, size // ELEMENT_BYTES // self._size))
            self._print(table.footer(self._test, self.timings))
            self._meeting.share()  # or a rank that exits with an error would have rank 0 killed in mid-line
        except OSError:
            _fail("NCCL", "remote process exited or there was a network error / ")

    def _choose_network(self, devices: Sequence[table.Device]) -> Sequence[int]:
        """The rails to use. As with NCCL, each node chooses by itself, and sockets cannot connect to RDMA."""
        on_sockets = ON_SOCKETS.exists()
        print(debug.start_up(self._number, devices, self._task.rails, on_sockets), end="", flush=True)
        if len(set(self._meeting.share(on_sockets))) > 1:
            time.sleep(_LAST_WORDS_S)
            _fail("NCCL", "internal error - please report this issue to the NCCL developers / ")
        return self._task.rails[:1] if on_sockets else self._task.rails

    def _measure(self, elements: int) -> None:
        ranks = range(self._size)
        own = [chunk(elements, self._number, target) for target in ranks]
        expected = self._collective.expected(lambda *pair: chunk(elements, *pair), self._number, ranks)
        size = elements * ELEMENT_BYTES * self._size
        timings = [self._time(own, expected, size) for _ in ("out of place", "in place")]
        self.timings += timings
        count = elements * self._size if self._test == "all_reduce" else elements
        self._print(table.row(size, count, self._options.datatype, self._collective.redop, timings))

    def _time(self, own: Chunks, expected: Chunks, size: int) -> table.Timing:
        """The fastest iteration counts, as the others tell of the shared CPUs and not of the link.

        Rank 0's clock runs from before any rank starts until all have ended, so no iteration looks too fast.
        """
        seconds, wrong = [], 0
        for _ in range(self._options.iterations):
            self._meeting.share()
            start = self._meeting.complete_at
            result = self._collective.run(self._exchange, own)
            self._meeting.share()
            seconds.append(max(self._meeting.complete_at - start, 1e-6))
            wrong = max(wrong, sum(self._meeting.share(count_wrong(result, expected))))
        algbw = size / min(seconds) / 1e9
        busbw = algbw * self._collective.bus_factor(self._size)
        return table.Timing(min(seconds), algbw, busbw, wrong if self._options.check else None)

    def _exchange(self, messages: Chunks) -> Chunks:
        if WRONG_VALUES.exists():
            messages = [bytes([message[0] ^ 1]) + message[1:] for message in messages]
        return self._fabric.exchange(messages)

    def _print(self, text: str) -> None:
        if self._number == 0:
            print(text, flush=True)


def main(program: str, argv: Sequence[str]) -> int:
    try:
        options = Options.parse(argv)
    except getopt.GetoptError:
        print(usage(program))
        return 0  # as the real programs do
    except ValueError as error:
        print(error)
        return _EXIT_BAD_SIZE
    task, test, count = Task.from_environment(), program.removesuffix("_perf"), options.threads * options.gpus
    if not task.rails:
        _fail("NCCL", "internal error - please report this issue to the NCCL developers / NET/IB : No device found.")
    first = int(os.environ.get("NCCL_TESTS_DEVICE", task.number_on_host * count))
    ranks = [
        _Rank(test, options, task, task.number * count + offset, task.count * count, _device(first + offset))
        for offset in range(count)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    if not all(rank.timings for rank in ranks):
        return 1
    return _EXIT_WRONG_VALUES if any(timing.wrong for timing in ranks[0].timings) else 0


def _device(number: int) -> table.Device:
    try:
        gpus = Machine.load().gpus
    except FileNotFoundError:
        gpus = []
    if any(gpu.lost for gpu in gpus):
        _fail("CUDA", "unknown error")
    if "SLURM_JOB_ID" in os.environ:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        gpus = [gpu for index, gpu in enumerate(gpus) if str(index) in visible]
    if number >= len(gpus):
        _fail("CUDA", "invalid device ordinal" if gpus else "no CUDA-capable device is detected")
    return table.Device(os.getpid(), socket.gethostname(), number, f"0000:{gpus[number].bus}:00", "Simulated H100")


def _fail(library: str, message: str) -> NoReturn:
    print(table.failure(socket.gethostname(), os.getpid(), library, message), flush=True)
    os._exit(_EXIT_CODES[library])  # other threads may be waiting for their peers
