DOCUMENTATION = """
module: check_host
short_description: (Internal) Find why a role would fail on a host
description: Changes nothing. Register its C(refusals) for refuse_unfit_hosts.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  runs_gpufleet: {type: bool, description: The host will get the gpufleet command.}
  packages: {type: list, elements: str, description: Packages that must be installable.}
  oldest: {type: dict, description: The oldest acceptable version for each package name.}
  may_remove: {type: bool, description: Those packages may replace the ones that they conflict with.}
  versions: {type: dict, description: The version that must be installable for each package name.}
  ports: {type: list, elements: str, description: "Ports for the hosts of O(clients), like 6817 or 123/udp."}
  clients: {type: list, elements: str, description: "Inventory groups. Without it, all four of gpufleet's groups."}
  public_ports: {type: list, elements: str, description: Ports for anyone.}
"""
