FUNCTIONS = {
    "write_probe": "gpufleet.controller.standby.setup.write_probe",
    "find_probe": "gpufleet.controller.standby.setup.find_probe",
    "remove_probe": "gpufleet.controller.standby.setup.remove_probe",
    "follow_folders": "gpufleet.controller.standby.setup.follow_folders",
    "save_accounts": "gpufleet.slurm.setup.saved_accounts.save",
    "stamp_key": "gpufleet.slurm.setup.standby_guard.stamp_key",
    "pause": "gpufleet.controller.standby.setup.pause",
}

DOCUMENTATION = """
module: standby_step
short_description: (Internal) Run one step for the standby controller
description: The probe is a file that proves that both controllers share a folder. It is written under --check too.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  step:
    type: str
    required: true
    choices: [write_probe, find_probe, remove_probe, follow_folders, save_accounts, stamp_key, pause]
    description: The step. Each other option names the steps that read it.
  folder: {type: str, description: "*_probe: the folder, which may not exist yet."}
  probe: {type: str, description: "find_probe, remove_probe: what write_probe returned."}
  found: {type: bool, description: "remove_probe: what find_probe returned. If false, the task fails."}
  setting: {type: str, description: "remove_probe: the setting that names the folder."}
  have_changed: {type: bool, default: false, description: "save_accounts: this run has changed the accounts."}
  is_standby: {type: bool, description: "stamp_key: this host is the standby, and not the first controller."}
  root: {type: str, description: "follow_folders: the value of gpufleet_state_root."}
  metrics: {type: str, default: "", description: "follow_folders: the value of health_service_metrics_dir."}
"""

REQUIRED_IF = [
    ("step", "write_probe", ["folder"]),
    ("step", "find_probe", ["folder", "probe"]),
    ("step", "remove_probe", ["folder", "probe", "found", "setting"]),
    ("step", "follow_folders", ["root"]),
    ("step", "stamp_key", ["is_standby"]),
]
