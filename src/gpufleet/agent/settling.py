"""After a boot or a GPU reset, the NVLinks train and Fabric Manager starts. Until then they look broken."""

from __future__ import annotations

from gpufleet.findings import Finding, Status, unknown
from gpufleet.health.checker import CheckResults
from gpufleet.health.judge import nvswitch
from gpufleet.health.kernel.lines import BOOT_S


def allow_for_start(results: CheckResults, since_start_s: float) -> CheckResults:
    """Such a finding is no fault yet, but no pass either. All other faults count from the first second."""
    if since_start_s >= BOOT_S:
        return results
    return results._replace(other_findings=tuple(map(_as_undecided, results.other_findings)))


def _as_undecided(finding: Finding) -> Finding:
    is_of_the_fabric = finding.check in ("nvlink", "fabric") or (
        finding.check == "services" and nvswitch.SERVICE in finding.summary
    )
    if finding.status is Status.FAIL and finding.soft and is_of_the_fabric:
        return unknown(finding.check, f"The GPUs have just started. {finding.summary}", *finding.evidence)
    return finding
