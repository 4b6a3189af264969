---
- name: Collect facts about Slurm on each host
  gpufleet.cluster.slurm_step:
    step: survey
    parts: "{{ _slurm_parts }}"
    packages: "{{ slurm_packages }}"
    pmix: "{{ slurm_pmix | bool }}"
    kept_files: "{{ slurm_keep_files }}"
  register: slurm_host

- name: Render the configuration, and refuse an unsafe change
  gpufleet.cluster.slurm_plan:
    replace_foreign_files: "{{ slurm_replace_foreign_config | bool }}"
    allow_job_loss: "{{ slurm_allow_job_loss | bool }}"
    allow_stopping_users: "{{ slurm_allow_stopping_users | bool }}"
    adopt_database: >-
      {{ lookup('gpufleet.cluster.play_hostvars', groups.slurm_controller[0]).slurm_database_adopt
      | default(slurm_database_adopt | default(false)) | bool }}
    pam_admin_groups: "{{ slurm_pam_admin_groups }}"
    uid: "{{ slurm_uid | int }}"
    packages: "{{ slurm_packages }}"
    pmix: "{{ slurm_pmix | bool }}"
    rebuilds: "{{ _rebuilds | default(false) }}"
    hosts_get_renamed: "{{ _with_base | default(false) and base_set_host_names | default(true) | bool }}"
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true  # noqa: run-once[task]
  register: slurm_plan

- name: Check that the standby shares Slurm's state
  ansible.builtin.include_role:
    name: gpufleet.cluster.command
    tasks_from: require_shared
  vars:
    _shared_setting: StateSaveLocation in slurm_settings
    _shared_folder: "{{ slurm_plan.settings.statesavelocation | default('/var/spool') }}"
    _shared_folder_of_primary: "{{ _shared_folder }}"
  when: inventory_hostname in groups.slurm_controller[1:]

- name: Check that each BMC belongs to its node
  ansible.builtin.include_tasks: bmcs.yml
  when: slurm_power_saving | bool
