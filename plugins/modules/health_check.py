DOCUMENTATION = """
module: health_check
short_description: Check a host's kernel log, GPUs, ports, disks and services
description: Runs gpufleet's health checks in one SSH command. It changes nothing, and the host needs only Python 3.9.
  Run it as root. It has no options, and reads gpufleet_profile, gpufleet_profiles and the variables of the role
  gpufleet.cluster.health. A fault or an unreachable host does not fail the task, so test C(status) in C(failed_when).
"""

EXAMPLES = """
- name: Stop on a host that is not healthy
  gpufleet.cluster.health_check:
  become: true
  register: health
  failed_when: health.status not in ['ok', 'warn']
"""

RETURN = """
status: {type: str, returned: always, description: "V(ok), V(warn), V(fail), or V(unknown) if a check could not run."}
summary: {type: str, returned: always, description: The result in one line.}
findings: {type: list, elements: dict, returned: always, description: As C(gpufleet check --json) prints them.}
"""
