"""Run `gpufleet benchmark` on the controller, show its progress, fetch its results and give its verdict."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from gpufleet.admin.bench import fetched
from gpufleet.bench.campaign import detached
from gpufleet.bench.campaign.settings import FORMAT
from gpufleet.bench.show.text import as_text
from gpufleet.bench.verdicts import BenchmarkReport, Verdict
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.findings import Status

from ..plugin_utils.action import FleetAction
from ..plugin_utils.benchmark_variables import read_variables
from ..plugin_utils.node_names import compute_nodes

_OPTIONS = ("nodes", "partition", "reservation", "all_pairs", "fio_together", "save_baseline", "new_baseline", "resume")


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        if not all(variables["groups"].get(group) for group in ("slurm_controller", "compute")):
            raise UserError("The inventory needs hosts in the groups slurm_controller and compute, as for site.yml.")
        site, settings = read_variables(variables, self._templar.template)
        document = {"format": FORMAT.name, "version": FORMAT.version, **settings.to_json()}
        handle = self.call_on_host(detached.start, {"settings": document, "flags": self._flags(site)})
        self._stop_on_interrupt(handle)
        end = self._follow(handle)
        if "error" in end["verdict"]:
            raise UserError(end["verdict"]["error"])
        if self._task.check_mode:
            return {"changed": False, "failed": bool(end["exit_code"])}
        folder = Path(site["benchmark_results_dir"]).expanduser() / Path(end["verdict"]["results"]).name
        report = fetched.unpack(end["archive"], folder, end["verdict"]["results"])
        self.show(f"\n{as_text(report).rstrip()}\n\nResults: {folder}/report.html")
        failure = {"failed": True, "msg": _failure(report)} if report.status in (Status.FAIL, Status.UNKNOWN) else {}
        return {"changed": False, **failure}

    def _flags(self, site: dict[str, Any]) -> list[str]:
        options = {name.replace("_", "-"): site[f"benchmark_{name}"] for name in _OPTIONS}
        options["dry-run"] = self._task.check_mode
        if self._variables.get("ansible_limit") and not options["resume"]:
            names = compute_nodes(self._variables)
            options["among"] = fold(names.get(host, host) for host in self._variables["ansible_play_hosts_all"])
        return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items() if value]

    def _stop_on_interrupt(self, handle: str) -> None:
        """A child keeps one call open. Ctrl-C kills the child, and the controller then stops the campaign.

        Only with ssh does each call have its own connection.
        """
        if self._connection.transport == "ssh" and os.fork() == 0:
            try:
                self.call_on_host(detached.stop_on_hang_up, handle, alone=True)
            finally:
                os._exit(0)

    def _follow(self, handle: str) -> dict[str, Any]:
        lines: list[str] = []
        news: dict[str, Any] = {}
        while "end" not in news:
            news = self.call_on_host(detached.follow, {"folder": handle, "seen": len(lines)})
            lines += news["lines"]
            if progress := [line for line in news["lines"] if not line.startswith("gpufleet: ")]:  # errors come last
                self.show("\n".join(progress))
        if "verdict" not in news["end"]:
            raise UserError(
                f"The benchmark gave no verdict (exit {news['end']['exit_code']}), after: {''.join(lines[-1:])}\n"
                "Continue it with -e benchmark_resume=true. After an upgrade, run playbooks/benchmark-setup.yml first."
            )
        return dict(news["end"])


def _failure(report: BenchmarkReport) -> str:
    named = {
        "Bad nodes": fold(report.hosts(Verdict.BAD)),
        "Bad links": " ".join(fold(link.hosts) for link in report.links if link.broken),
        "Untested": fold(report.hosts(Verdict.UNTESTED)),
    }
    return " ".join(f"{kind}: {hosts}." for kind, hosts in named.items() if hosts) or "Not every run passed. See above."
