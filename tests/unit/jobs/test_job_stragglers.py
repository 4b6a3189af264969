"""Which GPU of a job is set apart from the others, and which is not."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.health.parse import gpu_xml
from gpufleet.jobs.progress import stragglers
from gpufleet.jobs.progress.messages import GpuReading
from gpufleet.jobs.progress.run import Run
from gpufleet.slurm.running import Job

USUAL = {"model": "H100", "utilization": 99, "power_w": 620, "power_limit_w": 700, "clock_mhz": 1900}
HOT = {"slowdowns": ("hw_thermal_slowdown",), "clock_mhz": 1700}


def signs(*checks, oldest=0):
    """Each check has, for each GPU, how it differs from the usual."""
    run = Run(Job("7", 7, 1000, "ann", nodes="n1"), 0)
    for now, gpus in enumerate(checks):
        run.record_gpus("n1", [GpuReading(index, pids=(), **USUAL | gpu) for index, gpu in enumerate(gpus)], now)
    return [sign for sign in stragglers.judge(run, oldest).values() if sign]


@pytest.mark.parametrize(
    ("gpus", "words"),
    [
        ([{"clock_mhz": 1400}, {}, {}], "runs at 1400 MHz, and the job's other GPUs at 1900 MHz"),
        ([HOT, {}], "is throttled (hw_thermal_slowdown): it runs at 1700 MHz"),
        ([HOT | {"clock_mhz": None}, {}], "is throttled (hw_thermal_slowdown), and"),
        ([{"power_limit_w": 400, "power_w": 398, "clock_mhz": 1700}, {}], "is held at its power limit of 400 W"),
    ],
)
def test_a_slow_gpu_is_named_after_five_checks(gpus, words):
    (sign,) = signs(*[gpus] * 5)
    assert sign.startswith(f"GPU 0 on n1 {words}")
    assert not signs(*[gpus] * 4)
    assert not signs(*[gpus] * 4, [{}] * len(gpus), *[gpus] * 4)
    assert not signs(*[gpus] * 5, oldest=5)


@pytest.mark.parametrize(
    "gpus",
    [
        pytest.param([{"power_w": 300}, {}, {}], id="a light stage"),
        pytest.param([{"power_w": 700, "clock_mhz": 1500}, {}, {}], id="a heavy stage at the power cap"),
        pytest.param([{"utilization": 0, "clock_mhz": 345}, {}, {}], id="idle"),
        pytest.param([{"model": "A100", "clock_mhz": 1410, "power_limit_w": 400, "power_w": 400}, {}, {}], id="models"),
        pytest.param([{"clock_mhz": 1500}, {}], id="two GPUs"),
        pytest.param([HOT], id="one GPU"),
        pytest.param([HOT, HOT, HOT], id="all are hot"),
        pytest.param([HOT | {"clock_mhz": 1890}, {}], id="throttled, but as fast"),
        pytest.param([{"power_limit_w": 500, "power_w": 300, "clock_mhz": 1800}, {}], id="a limit that is not reached"),
    ],
)
def test_no_false_alarm(gpus):
    assert not signs(*[gpus] * 5)


HEALTHY = st.fixed_dictionaries(
    {
        "clock_mhz": st.none() | st.integers(1700, 1980),
        "power_w": st.none() | st.integers(70, 700),
        "utilization": st.sampled_from([None, 0, 70, 100, 100, 100]),
    }
)


@given(st.lists(HEALTHY, max_size=8))
def test_the_spread_of_healthy_gpus_names_none_and_hides_no_slow_one(gpus):
    assert not signs(*[gpus] * 5)
    with_slow = [{"clock_mhz": 900, "power_w": 70}, {}, {}, *gpus]
    assert [sign[:6] for sign in signs(*[with_slow] * 5)] == ["GPU 0 "]


@pytest.mark.skipif("GPUFLEET_SAMPLES" not in os.environ, reason="it needs captured output")
def test_a_reading_of_a_real_gpu():
    text = Path(os.environ["GPUFLEET_SAMPLES"], "nvidia-smi/gb200x4_580.xml").read_text()
    reading = GpuReading.of(gpu_xml.parse(gpu_xml.split(text)[0]).gpus[0], set())
    assert (reading.clock_mhz, reading.memory_utilization, reading.slowdowns) == (120, 0, ())
