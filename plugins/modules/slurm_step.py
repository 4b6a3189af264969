DOCUMENTATION = """
module: slurm_step
short_description: (Internal) Run one step of Slurm's set-up on a host
description: Each step is one function, which plugins/action/slurm_step.py names.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  step:
    type: str
    required: true
    choices: [survey, install, install_key, pause_scheduling, watch_nodes, configure_controller, configure_host,
      settle_nodes, guard_ssh]
    description: The step. Each other option names the steps that read it.
  parts: {type: dict, description: "survey, install: whether the host is to have each of Slurm's parts."}
  packages: {type: dict, default: {}, description: "survey, install: as slurm_packages."}
  pmix: {type: bool, description: "survey: as slurm_pmix."}
  kept_files: {type: list, elements: str, default: [], description: "survey, configure_*: as slurm_keep_files."}
  family: {type: str, description: "install: the host's OS family."}
  uid: {type: int, description: "install: the id of the user slurm."}
  controller_release: {type: list, description: "install: slurmctld's release, like [24, 11]."}
  pmix_library: {type: list, elements: str, description: "install: the packages that the host lacks for PMIx."}
  has_own_slurm: {type: bool, description: "install: the site has installed Slurm itself."}
  settings: {type: dict, description: "install: the keys of slurm.conf that the step needs."}
  shared_state: {type: str, default: "", description: "install: StateSaveLocation, if there is a standby."}
  hook_runner: {type: str, description: "install: the text of the prolog and epilog."}
  log_rotation: {type: str, description: "install: the text of logrotate's file."}
  slurmd_unit: {type: str, description: "install: the text of slurmd's systemd drop-in."}
  key: {type: str, description: "install_key: the munge key, in base64."}
  conf: {type: str, description: "watch_nodes: the text of the new slurm.conf."}
  files: {type: dict, description: "configure_*: the text of each of Slurm's files."}
  name: {type: str, description: "configure_host: the host's name in Slurm."}
  configless: {type: bool, description: "configure_host: the host gets its files from slurmctld."}
  has_standby: {type: bool, default: false, description: "configure_controller: the cluster has a standby."}
  standby_guard: {type: str, description: "configure_host: on the standby, the text of the script that guards it."}
  was_cut_off: {type: bool, description: "configure_host: munge was down or had another key."}
  is_down: {type: bool, description: "configure_host: slurmd stopped on the new files."}
  awaited: {type: list, elements: str, description: "settle_nodes: the nodes to wait for."}
  adopt: {type: bool, description: "guard_ssh: turn pam_slurm_adopt on."}
  admin_groups: {type: list, elements: str, description: "guard_ssh: as slurm_pam_admin_groups."}
  login_user: {type: str, default: "", description: "guard_ssh: the user that Ansible logs in as."}
"""

REQUIRED_IF = [
    ("step", "survey", ["parts", "pmix"]),
    ("step", "install", ["parts", "family", "uid", "controller_release", "pmix_library", "has_own_slurm", "settings"]),
    ("step", "install", ["hook_runner", "log_rotation", "slurmd_unit"]),
    ("step", "install_key", ["key"]),
    ("step", "watch_nodes", ["conf"]),
    ("step", "configure_controller", ["files"]),
    ("step", "configure_host", ["files", "name", "configless"]),
    ("step", "settle_nodes", ["awaited"]),
    ("step", "guard_ssh", ["adopt", "admin_groups"]),
]
