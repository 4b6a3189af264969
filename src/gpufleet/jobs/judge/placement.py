"""Judge whether the job used all the GPUs and nodes that it was given."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.common.hostlist import expand, fold
from gpufleet.common.units import duration
from gpufleet.common.words import counted
from gpufleet.findings import Finding
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.judge.messages import mistake
from gpufleet.jobs.script import Line, Script
from gpufleet.jobs.usage import GpuUsage, Usage

_SEVERAL_SAMPLES = 2  # a single sample may be taken while the job starts
_MANY_SAMPLES = 10  # a GPU that computes only sometimes is busy in one of these
_SCRIPTS = "/usr/local/share/gpufleet/jobs"
_PREPARING_S = 1800  # a job may copy and index its data for this long before it uses a GPU
_GPU_CHOICE = r"""(?:CUDA_VISIBLE_DEVICES=["']?|(?<![\w/-])cuda:)([0-9]{1,3})(?![\w.-])"""  # not nvidia/cuda:12.4
_STARTS_STEPS = r"\b(?:srun|mpirun|mpiexec)\b|(?:^|[;&|]|\b(?:bash|sh|exec)\s)\s*\S+\.sh\b|\$[@1]"
_LOGS_IN = r"\b(?:ssh|pdsh|clush|deepspeed|horovodrun|ray)\b"
_STARTS_A_TRAINING = r"\b(?:python[0-9.]*|torchrun)\s|train"
_MAX_LINES = 4


def unused_gpus(facts: JobFacts, script: Script) -> Iterator[Finding]:
    """`unused_nodes` reports the nodes that are not used at all."""
    used = {name: node.usage for name, node in facts.nodes.items() if node.usage.gpus}
    if not used or facts.mixes_runs or any(node.had_strays for node in facts.nodes.values()):
        return
    allocated = facts.run.gpus * len(used) // len(facts.run.hosts)
    working = {(name, gpu): each for name, usage in used.items() for gpu, each in _working(usage).items()}
    if not 0 < len(working) < allocated or (len(used) < len(facts.run.hosts) and facts.run.gpus % len(facts.run.hosts)):
        return
    idle = f"{allocated - len(working)} of its {allocated} GPUs did nothing{'' if facts.run.ended_at else ' so far'}"
    evidence = [_describe(name, gpu, each) for (name, gpu), each in working.items()][:_MAX_LINES]
    lines = (script.find(_GPU_CHOICE) or script.find(_STARTS_A_TRAINING))[:_MAX_LINES]
    most = max(each.most_processes for each in working.values())
    is_crowded = any(each.crowded >= _SEVERAL_SAMPLES for each in working.values())
    if is_crowded and sum(usage.most_gpu_processes for usage in used.values()) > len(working):
        yield mistake(
            "gpu-pile-up",
            f"{most} processes shared one GPU, while {idle}",
            *evidence,
            *map(str, lines),
            change=f"give each process its own GPU: start it with CUDA_VISIBLE_DEVICES=N, N from 0 to "
            f"{facts.run.gpus // len(facts.run.hosts) - 1}, or use {_SCRIPTS}/independent-trainings.sbatch",
        )
    elif all(each.samples >= _MANY_SAMPLES for each in working.values()):
        yield mistake(
            "idle-gpus",
            idle,
            *evidence,
            *script.where_set("--gres", "--gpus", "-G", "--gpus-per-node"),
            change=f"ask for {counted(len(working), 'GPU')}, "
            f"or start a process on each GPU, as {_SCRIPTS}/torchrun.sbatch does",
        )


def no_gpu_used(facts: JobFacts, _: Script) -> Iterator[Finding]:
    """A framework that finds no GPU trains on the CPU, and prints at most a warning."""
    nodes = facts.nodes.values()
    if not facts.run.gpus or not nodes or facts.mixes_runs or any(n.usage.gpus or n.had_strays for n in nodes):
        return
    samples = min(node.usage.gpus_seen for node in nodes)
    if samples >= _MANY_SAMPLES and samples * facts.interval_s >= _PREPARING_S:
        yield mistake(
            "idle-gpus",
            f"The job has {counted(facts.run.gpus, 'GPU')}, and used none in {duration(facts.elapsed_s)}",
            f"no process of the job was on a GPU in any of {samples} samples",
            change="check that torch.cuda.is_available() or tf.config.list_physical_devices('GPU') finds one, and that "
            "the model is moved to it. If the work needs no GPU, do not ask for one",
        )


def gpu_index(facts: JobFacts, script: Script) -> Iterator[Finding]:
    """In a list only the first index is checked, because CUDA uses the valid ones before a wrong one."""
    lines = lines_with_missing_gpu(facts, script)
    gpus_used = sum(len(node.usage.gpus) for node in facts.nodes.values())
    if lines and not script.has_branches and gpus_used < facts.run.gpus:
        last = _most_gpus_on_a_node(facts) - 1
        yield mistake(
            "gpu-index",
            f"The script asks for GPU {lines[0].match[1]}, which the job does not have",
            *map(str, lines),
            change=f"use {f'0 to {last}' if last else '0'}: a job's GPUs are always numbered from 0",
        )


def lines_with_missing_gpu(facts: JobFacts, script: Script) -> list[Line]:
    lines = script.find(_GPU_CHOICE) if facts.run.gpus else []
    return [line for line in lines if int(line.match[1]) >= _most_gpus_on_a_node(facts)][:_MAX_LINES]


def unused_nodes(facts: JobFacts, script: Script) -> Iterator[Finding]:
    run = facts.run
    if len(run.hosts) < 2 or not run.is_batch or run.steps is None or "+" in run.id or script.find(_LOGS_IN):
        return
    reached = {host for step in run.steps if step.id != "extern" for host in expand(step.nodes)}
    reached |= {name for name, node in facts.nodes.items() if node.usage.working or node.had_strays}
    if len(reached) == 1 and _could_have_used_all_nodes(facts, script):
        yield mistake(
            "unused-nodes",
            f"The job has {len(run.hosts)} nodes, and used only {fold(reached)}",
            f"no step and no process ran on {fold(set(run.hosts) - reached)}",
            *script.where_set("--nodes", "-N", "--ntasks", "-n", "--nodelist", "-w"),
            change="use #SBATCH --nodes=1, as Python's multiprocessing and plain commands run only on the first node; "
            f"or start the work on every node with srun, as {_SCRIPTS}/torchrun.sbatch does",
        )


def _could_have_used_all_nodes(facts: JobFacts, script: Script) -> bool:
    """A job may prepare data on its first node for a long time, or fail there, before it uses the others."""
    if facts.run.state == "COMPLETED":
        return script.is_known and (not script.find(_STARTS_STEPS) or _was_sampled(facts))
    if not script.is_known or script.find(_STARTS_STEPS):
        return False
    return _was_sampled(facts) or facts.run.state == "TIMEOUT"


def _was_sampled(facts: JobFacts) -> bool:
    return any(node.usage.working >= _SEVERAL_SAMPLES for node in facts.nodes.values())


def _working(usage: Usage) -> dict[str, GpuUsage]:
    """TensorFlow takes memory on every GPU that it sees. So after many samples only a GPU that computed counts."""
    is_any_busy = any(each.busy for each in usage.gpus.values())
    return {gpu: use for gpu, use in usage.gpus.items() if use.busy or use.samples < _MANY_SAMPLES or not is_any_busy}


def _describe(node: str, gpu: str, usage: GpuUsage) -> str:
    processes = f"{usage.most_processes} process{'' if usage.most_processes == 1 else 'es'}"
    busy = f"busy in {usage.busy} of {counted(usage.samples, 'sample')}"
    return f"{node}, its GPU {gpu}: up to {processes} and {usage.most_memory_mib / 1024:.0f} GiB, {busy}"


def _most_gpus_on_a_node(facts: JobFacts) -> int:
    return max(1, facts.run.gpus - len(facts.run.hosts) + 1)
