FUNCTION = "gpufleet.controller.move_state.set_folders"

DOCUMENTATION = """
module: state_folders
short_description: (Internal) Record on the controller where the cluster's state is
description: If a folder has changed, it moves the state there.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  root: {type: str, required: true, description: The value of gpufleet_state_root.}
  service: {type: str, default: "", description: The value of health_service_state_dir. Empty means the default.}
  has_standby: {type: bool, default: false, description: The group slurm_controller has a second host.}
  metrics: {type: str, default: "", description: The value of health_service_metrics_dir. Empty means the default.}
"""
