"""Run nvidia-smi and dcgmi, one after the other, so that a hung driver blocks only one process."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpufleet.common.process import Output, ToolError, proc_files
from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, Status, fail, unknown
from gpufleet.health.checks import judge_gpus
from gpufleet.health.collect import fabric_manager
from gpufleet.health.collect.live_host import Host, ToolStuckError
from gpufleet.health.collect.pci import gpus_on_the_bus
from gpufleet.health.devices import GpuListing, UnreadableError
from gpufleet.health.judge import gpus, tools
from gpufleet.health.parse import gpu_text, gpu_xml

_HARDWARE_EXIT_CODES = {8: "a GPU's power cable is loose", 10: "a GPU has an interrupt problem", 15: "a GPU is lost"}
_NO_NVLINKS = "It printed nothing. If this is a virtual machine without NVLinks, set nvlinks: 0 in its profile."
_SIGKILL_BIT = 1 << 8


class GpuProbe:
    def __init__(self, host: Host) -> None:
        self.listing: GpuListing | None = None
        self._host, self._settings, self._expected = host, host.settings, host.expected
        self._has_gpus = host.expected.gpus > 0
        self._stuck_processes: list[Path] | None = None
        self._diagnosis: list[Finding] = []
        self._diagnosed_at: float | None = None

    def findings(self) -> Iterator[Finding]:
        self.listing = None
        has_profile = self._settings.hardware is not None
        on_the_bus = [] if self._expected.gpus else list(gpus_on_the_bus(self._host.sysfs))
        self._has_gpus = self._has_gpus or bool(on_the_bus)
        if self._has_gpus:
            yield from self._run_tools()
            if self.listing and not has_profile:
                addresses = [gpu.address for gpu in on_the_bus if gpu.must_be_listed]
                yield from gpus.compare_with_pci_bus(self.listing, addresses)
        elif not has_profile and _is_installed("nvidia-smi"):
            # Login nodes often share the image of the GPU nodes, so here a missing driver is not a fault.
            for finding in self._run_tools():
                yield finding if self.listing or finding.status is not Status.FAIL else _only_a_warning(finding)

    def _run_tools(self) -> Iterator[Finding]:
        deadline = time.monotonic() + self._settings.timeout_s
        try:
            yield from self._query()
            if self.listing and self.listing.gpus:
                if self._host.is_agent:
                    from gpufleet.health import serials

                    yield from serials.save(self.listing.gpus, self._settings, self._host.log.boot_id)
                yield from self._nvlinks(self.listing, max(1, round(deadline - time.monotonic())))
                yield from self._diagnostic(self.listing)
                yield from fabric_manager.findings(self._host, self.listing.gpus)
        except ToolStuckError as error:
            yield fail("nvidia-smi", str(error), Action.REBOOT, "it is in uninterruptible sleep", soft=True)
        except ToolError as error:
            yield unknown("nvidia-smi", str(error))

    def _query(self) -> Iterator[Finding]:
        candidates = processes_named("nvidia-smi") if self._stuck_processes is None else self._stuck_processes
        self._stuck_processes = list(filter(survives_sigkill, candidates))
        if self._stuck_processes:  # left by an earlier run of gpufleet
            raise ToolStuckError("nvidia-smi hangs, and cannot be killed")
        output = self._host.run("nvidia-smi", "-q", "-x")
        xml, rest = gpu_xml.split(output.stdout)
        yield from _errors(output._replace(stdout=rest), has_answer=bool(xml))
        if xml:
            try:
                self.listing = gpu_xml.parse(xml)
            except UnreadableError as error:
                yield unknown("nvidia-smi", f"nvidia-smi: {error}")
            else:
                yield from judge_gpus(self.listing, self._expected)
                yield from gpus.driver(self.listing.driver_version, self._settings.driver_version)

    def _nvlinks(self, listing: GpuListing, timeout_s: float) -> Iterator[Finding]:
        if "nvlink" in self._settings.skip or (self._settings.hardware and not self._expected.nvlinks):
            return
        output = self._host.run("nvidia-smi", "nvlink", "-s", timeout_s=timeout_s)
        links = gpu_text.nvlinks(output.stdout)
        yield from gpus.nvlinks(links, self._expected, listing.gpus)
        unlisted = {gpu.index for gpu in listing.gpus if not gpu.uses_mig} - {each.gpu for each in links}
        if unlisted and self._expected.nvlinks:
            summary = f"nvidia-smi nvlink -s leaves out {counted(len(unlisted), 'GPU')}"
            yield unknown("nvlink", summary, (output.stdout + output.stderr).strip() or _NO_NVLINKS)

    def _diagnostic(self, listing: GpuListing) -> list[Finding]:
        """A result counts until the next run. After a bad result, DCGM runs again as soon as the node is idle."""
        settings = self._settings
        is_fresh = self._diagnosed_at is not None and time.monotonic() - self._diagnosed_at < settings.dcgm_interval_s
        is_good = all(finding.status is Status.WARN for finding in self._diagnosis)
        if settings.dcgm_level and not (is_fresh and is_good) and _is_idle(listing):
            self._diagnosed_at = time.monotonic()
            self._diagnosis = self._diagnose()
        return self._diagnosis

    def _diagnose(self) -> list[Finding]:
        from gpufleet.health.judge import diagnostic
        from gpufleet.health.parse import dcgm

        argv = ["dcgmi", "diag", "-r", str(self._settings.dcgm_level), "-j"]
        try:
            output = self._host.run(*argv, timeout_s=self._settings.dcgm_timeout_s)
            if not dcgm.is_diagnostic(output.stdout):
                summary = f"dcgmi gave no result (exit {output.exit_code})"
                return [unknown("dcgm", summary, output.stdout, output.stderr)]
            return list(diagnostic.judge(dcgm.parse_json(output.stdout)))
        except (ToolError, UnreadableError) as error:
            return [unknown("dcgm", f"DCGM: {error}")]


def _is_installed(tool: str) -> bool:
    import shutil  # with the archive modules that it imports, it is slow

    return bool(shutil.which(tool))


def _errors(output: Output, has_answer: bool) -> list[Finding]:
    text = f"{output.stdout}\n{output.stderr}"
    if known := tools.nvidia_smi_errors(text):
        return known
    if cause := _HARDWARE_EXIT_CODES.get(output.exit_code):
        summary = f"nvidia-smi says that {cause}"
        return [fail("nvidia-smi", summary, Action.REBOOT, f"exit code {output.exit_code}", text)]
    if output.exit_code or not has_answer:
        return [unknown("nvidia-smi", f"nvidia-smi gave no full answer (exit {output.exit_code})", text)]
    return []


def _only_a_warning(finding: Finding) -> Finding:
    summary = f"{finding.summary}, but no GPU is expected or on the bus"
    return replace(finding, status=Status.WARN, action=Action.NONE, summary=summary, soft=False)


def _is_idle(listing: GpuListing) -> bool:
    """A job may hold GPUs that it does not use yet. Under cgroup v2, one slurmstepd runs without a job."""
    if any(gpu.processes or gpu.is_busy for gpu in listing.gpus):
        return False
    if not Path("/proc/1").exists():  # hidepid hides other users' jobs from this process
        return False
    for step in processes_named("slurmstepd"):
        with suppress(OSError):
            if b"infinity" not in (step / "cmdline").read_bytes():
                return False
    return True


def processes_named(name: str) -> list[Path]:
    return [folder for folder, comm in proc_files("comm") if comm == f"{name}\n".encode()]


def survives_sigkill(folder: Path) -> bool:
    try:
        status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines() if ":" in line)
    except OSError:
        return False
    is_roots = status["Uid"].split()[0] == "0"  # a user could give any program that name
    return is_roots and status["State"].split()[0] == "D" and bool(int(status["ShdPnd"], 16) & _SIGKILL_BIT)
