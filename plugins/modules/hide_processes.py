FUNCTION = "gpufleet.base.processes.apply"

DOCUMENTATION = """
module: hide_processes
short_description: (Internal) Hide each user's processes from the other users
description: Mounts /proc with hidepid, or undoes that.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  hide: {type: bool, required: true, description: False shows the processes again.}
  unit: {type: str, required: true, description: The text of the systemd unit that remounts /proc.}
  bus_policy:
    type: str
    required: true
    description: The text of the D-Bus policy that hides them in systemctl status.
"""
