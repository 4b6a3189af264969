---
- name: Give slurmctld the old configuration
  gpufleet.cluster.slurm_step:
    step: configure_controller
    files: "{{ slurm_plan.previous_files }}"
    kept_files: "{{ slurm_plan.kept_files }}"
    has_standby: "{{ groups.slurm_controller | length > 1 }}"
  when: "inventory_hostname in groups.slurm_controller[:1] and 'slurm.conf' in slurm_plan.previous_files"

- name: Give the other hosts the old configuration
  gpufleet.cluster.slurm_step:
    step: configure_host
    name: "{{ slurm_plan.names[inventory_hostname] }}"
    files: "{{ slurm_daemons_host.foreign_files or slurm_plan.previous_files }}"
    kept_files: "{{ slurm_plan.kept_files }}"
    standby_guard: "{{ _slurm_daemons_guard }}"
    configless: "{{ slurm_host.configless }}"
    is_down: "{{ 'is_down' in slurm_daemons_host }}"
  when:
    - "'rejection' not in slurm_daemons_host or 'is_down' in slurm_daemons_host"
    - "'slurm.conf' in slurm_plan.previous_files"

- name: Resume the nodes that Slurm drained meanwhile
  gpufleet.cluster.slurm_step:
    step: settle_nodes
    awaited: "{{ slurm_plan.names.values() | list }}"
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true  # noqa: run-once[task]

- name: Fail with Slurm's message
  ansible.builtin.fail:
    msg: "The cluster runs on its old configuration, because slurmd refused the new:\n{{ slurm_daemons_rejections.text }}"
  run_once: true  # noqa: run-once[task]
