FUNCTION = "gpufleet.base.services.run_service"

DOCUMENTATION = """
module: service
short_description: (Internal) Enable and start a systemd unit, or disable and stop it
description: Asks systemd once if there is nothing to change.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  name: {type: str, required: true, description: The unit.}
  run: {type: bool, default: true, description: False disables and stops it.}
  restart: {type: bool, default: false, description: Restart it if it runs.}
  read_at_start: {type: list, elements: str, default: [], description: Restart it if one of these files is newer.}
  port: {type: int, description: Wait until it listens there.}
"""
