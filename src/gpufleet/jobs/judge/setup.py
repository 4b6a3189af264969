"""Judge whether the job's cores, memory and Python environment suit its GPUs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gpufleet.common.hostlist import fold
from gpufleet.common.words import counted
from gpufleet.findings import Finding
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.judge.messages import mistake, size
from gpufleet.jobs.script import Script
from gpufleet.slurm.runs import StepRecord

MEMORY_OPTIONS = ("--mem", "--mem-per-cpu", "--mem-per-gpu")

_CORES_PER_GPU = 3
_TOO_MUCH = 2  # times the job's share of its nodes' memory
_TOO_LITTLE = 1 / 20  # of that share
_ENOUGH_MB = 4096  # for each GPU; this much is never too little
_TRAINER = re.compile(r"python|torchrun|train")
_CONDA = r"\b(?:conda|mamba|micromamba|source)\s+activate\b"
_VIRTUALENV = r"(?:\bsource|^\s*\.|[;&]\s*\.)\s+(?!\S*(?:conda|forge|mamba))\S*(?:venv|virtualenv)\S*/bin/activate\b"


def cores(facts: JobFacts, script: Script) -> Iterator[Finding]:
    """Slurm's CPUs may be threads, so this reports only a clear shortage."""
    run = facts.run
    if not run.gpus or (facts.share and facts.share.cpus < _CORES_PER_GPU):
        return
    wanted = int(facts.share.cpus) if facts.share else _CORES_PER_GPU
    if run.cpus < _CORES_PER_GPU * run.gpus:
        yield mistake(
            "cores",
            f"{counted(run.cpus, 'core')} for {counted(run.gpus, 'GPU')}: with fewer than {_CORES_PER_GPU} each, "
            "a GPU has to wait for its data",
            f"Slurm allocated cpu={run.cpus}, gres/gpu={run.gpus}",
            *script.where_set("--cpus-per-task", "-c", "--cpus-per-gpu", "--ntasks", "-n"),
            change=f"use #SBATCH --cpus-per-gpu={wanted}, and remove any --cpus-per-task",
        )
    elif (steps := _trainings(facts)) and all(step.cpus < _CORES_PER_GPU * step.gpus for step in steps):
        step = steps[0]
        yield mistake(
            "cores",
            f"The job has {run.cpus} cores, but srun gave {step.name} only {step.cpus} for {counted(step.gpus, 'GPU')}",
            f"step {run.id}.{step.id} has cpu={step.cpus}, gres/gpu={step.gpus}",
            *map(str, script.find(r"\bsrun\b")[:4]),
            change=f"add --cpus-per-task={run.cpus // run.gpus} to srun, for tasks with one GPU each",
        )


def memory(facts: JobFacts, script: Script) -> Iterator[Finding]:
    run, share = facts.run, facts.share
    if not run.gpus or not run.memory_mb or not share:
        return
    has = f"{size(run.memory_mb)} of memory for {counted(run.gpus, 'GPU')}"
    evidence = [f"its nodes have {size(share.memory_mb)} for each GPU", *script.where_set(*MEMORY_OPTIONS)]
    change = f"use #SBATCH --mem-per-gpu={size(share.memory_mb)}, and remove any --mem or --mem-per-cpu"
    fair_mb = share.memory_mb * max(run.gpus, run.cpus / share.cpus)
    used_mb = sum(node.usage.most_memory_mb for node in facts.nodes.values())
    if run.memory_mb / run.gpus < min(_TOO_LITTLE * share.memory_mb, _ENOUGH_MB):
        yield mistake("memory", f"Only {has}", *evidence, change=change)
    elif run.memory_mb > _TOO_MUCH * fair_mb and used_mb <= fair_mb and not _ran_out(facts):
        use = f"its highest measured use is {size(used_mb)}" if used_mb else "its use was not measured"
        yield mistake(
            "memory", f"{has}, which leaves too little for other jobs on the node", *evidence, use, change=change
        )


def environments(facts: JobFacts, script: Script) -> Iterator[Finding]:
    """The samples of the processes count. The script counts only if there are no samples."""
    seen_on = [name for name, node in facts.nodes.items() if node.usage.mixed_environments]
    conda, virtualenv = script.find(_CONDA), script.find(_VIRTUALENV)
    is_sampled = any(node.usage.working for node in facts.nodes.values())
    is_in_script = conda and virtualenv and not script.has_branches and not script.find(r"\bdeactivate\b")
    if seen_on or (is_in_script and not is_sampled):
        yield mistake(
            "environments",
            "conda and a virtualenv are both active, so Python and its libraries may come from either",
            f"a process on {fold(seen_on)} had both CONDA_PREFIX and VIRTUAL_ENV set" if seen_on else "",
            *map(str, [*conda[:2], *virtualenv[:2]]),
            change="activate only one. A job inherits the environment of the shell that submits it, "
            "so run `conda deactivate` or `deactivate` there too",
        )


def _trainings(facts: JobFacts) -> list[StepRecord]:
    """The steps with GPUs that ran for more than half of the job's time."""
    return [
        step
        for step in facts.run.steps or ()
        if step.gpus
        and _TRAINER.match(step.name)
        and (step.ended_at or facts.end) - step.started_at > facts.elapsed_s / 2
    ]


def _ran_out(facts: JobFacts) -> bool:
    return "OUT_OF_MEMORY" in (facts.run.state, *(step.state for step in facts.run.steps or ()))
