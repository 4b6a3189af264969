"""What a GPU and a CPU bring with them follows the node's line, whoever set its keys."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.errors import UserError
from gpufleet.slurm.conf.model import parse


@pytest.fixture(scope="session")
def with_settings(files_for):
    """Every H100 node, of 2 x 56 x 2 threads, 8 GPUs and 1959850 MB, gets these slurm_node_settings."""

    def rendered(settings):
        node = {"gpufleet_profile": "h100x8", "slurm_node_settings": settings}
        return files_for({f"a00{number}": node for number in range(1, 5)})

    return rendered


def shares(files):
    partition = parse(files["slurm.conf"]).partitions["gpu"]
    return int(partition["defcpupergpu"]), int(partition["defmempercpu"])


@pytest.mark.parametrize(
    ("settings", "cpus_per_gpu", "memory_per_cpu"),
    [
        ({"CPUs": 112}, 14, 17498),
        ({"cpus": "112"}, 14, 17498),
        ({"Procs": 112}, 14, 17498),
        ({"THREADSPERCORE": 1}, 14, 17498),
        ({"ThreadsPerCore": None}, 14, 17498),
        ({"Sockets": 1}, 14, 17498),
        ({"Boards": 1, "SocketsPerBoard": 1}, 14, 17498),
        ({"Sockets": None, "CPUs": 224}, 28, 8749),
        ({"CoresPerSocket": 48}, 24, 10207),
        ({"CoreSpecCount": 4}, 26, 9073),
        ({"CoreSpecCount": 4, "CPUs": 112}, 13, 18146),
        ({"CpuSpecList": "0-3,112"}, 26, 8990),
        ({"MemSpecLimit": 167850}, 28, 8000),
        ({"realmemory": 224000}, 28, 1000),
        ({"gres": "gpu:h100:4,nvme:2"}, 56, 8749),
    ],
)
def test_the_shares_follow_the_nodes_own_settings(with_settings, settings, cpus_per_gpu, memory_per_cpu):
    assert shares(with_settings(settings)) == (cpus_per_gpu, memory_per_cpu)


def test_the_devices_and_the_accounting_follow_gres(with_settings):
    files = with_settings({"Gres": "gpu:h100:6,gpu:l40:2"})
    assert files["gres.conf"].splitlines()[2:] == [
        "NodeName=a[001-004] Name=gpu Type=h100 File=/dev/nvidia[0-5]",
        "NodeName=a[001-004] Name=gpu Type=l40 File=/dev/nvidia[6-7]",
    ]
    assert "gres/gpu,gres/gpu:h100,gres/gpu:l40\n" in files["slurm.conf"]


def test_a_node_whose_gpus_are_taken_away_is_a_cpu_node(with_settings):
    files = with_settings({"Gres": None})
    assert list(parse(files["slurm.conf"]).partitions) == ["cpu"]
    assert "NodeName" not in files["gres.conf"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"CPUs": 100}, "Slurm would ignore CPUs=100. Make it 112 .* or 224"),
        ({"Sockets": "two"}, "Sockets is 'two'"),
        ({"ThreadsPerCore": 0}, "ThreadsPerCore is '0'"),
        ({"CoreSpecCount": 112}, "no core for jobs"),
        ({"CpuSpecList": "a-b"}, "CpuSpecList is 'a-b'"),
        ({"MemSpecLimit": 2000000}, "no memory for jobs"),
    ],
)
def test_what_slurm_would_replace_by_a_value_of_its_own_is_refused(with_settings, settings, message):
    with pytest.raises(UserError, match=rf"a\[001-004\]: slurm_node_settings: .*{message}"):
        with_settings(settings)


@given(
    st.integers(16, 64), st.integers(1, 2), st.booleans(), st.integers(0, 8), st.integers(0, 10**6), st.integers(1, 8)
)
def test_a_default_request_for_all_gpus_fits_what_is_left_for_jobs(
    with_settings, cores, threads, counts_cores, kept_cores, kept_mb, gpus
):
    per_core = 1 if counts_cores else threads
    settings = {"CoresPerSocket": cores, "ThreadsPerCore": threads, "CPUs": 2 * cores * per_core, "Gres": f"gpu:{gpus}"}
    cpus_per_gpu, memory_per_cpu = shares(
        with_settings({**settings, "CoreSpecCount": kept_cores, "MemSpecLimit": kept_mb})
    )
    assert gpus * cpus_per_gpu <= (2 * cores - kept_cores) * per_core < gpus * (cpus_per_gpu + per_core)
    assert gpus * cpus_per_gpu * memory_per_cpu <= 1959850 - kept_mb
