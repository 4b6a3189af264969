---
- name: Give users their accounts before slurmctld begins to require one
  ansible.builtin.include_role:
    name: gpufleet.cluster.slurm_accounts
  when: slurm_plan.accounts_first and inventory_hostname in groups.slurm_controller[:1]

- name: Stop if the controller has failed in this run
  ansible.builtin.fail:
    msg: "{{ slurm_plan.controller }} failed above. The other hosts keep their configuration until that is fixed."
  when: slurm_plan.controller in ansible_play_hosts_all and slurm_plan.controller not in ansible_play_hosts
  run_once: true  # noqa: run-once[task]

- name: Record which nodes are in service
  gpufleet.cluster.slurm_step:
    step: watch_nodes
    conf: "{{ slurm_plan.files['slurm.conf'] }}"
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true  # noqa: run-once[task]

- name: Record which nodes are new
  gpufleet.cluster.new_nodes:
    step: note
    conf: "{{ slurm_plan.files['slurm.conf'] }}"
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true  # noqa: run-once[task]
  register: slurm_daemons_new
  when: health_service_accept_new_nodes | default(false) | bool

# A slurmd that is left over from earlier would register at once, and get a waiting job.
- name: Stop slurmd on the new nodes
  ansible.builtin.systemd_service:
    name: slurmd
    state: stopped
  when: slurm_plan.names[inventory_hostname] in slurm_daemons_new.joining | default([]) and not ansible_check_mode

- name: Configure slurmctld
  gpufleet.cluster.slurm_step:
    step: configure_controller
    files: "{{ slurm_plan.files }}"
    kept_files: "{{ slurm_plan.kept_files }}"
    has_standby: "{{ groups.slurm_controller | length > 1 }}"
  when: inventory_hostname in groups.slurm_controller[:1]
  any_errors_fatal: true
  register: slurm_daemons_controller

- name: Reserve the new nodes before their slurmd starts
  gpufleet.cluster.new_nodes:
    step: reserve
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true  # noqa: run-once[task]
  when: slurm_daemons_new is not skipped

- name: Configure slurmd and the login nodes
  gpufleet.cluster.slurm_step:
    step: configure_host
    name: "{{ slurm_plan.names[inventory_hostname] }}"
    files: "{{ slurm_plan.files }}"
    kept_files: "{{ slurm_plan.kept_files }}"
    standby_guard: "{{ _slurm_daemons_guard }}"
    configless: "{{ slurm_host.configless }}"
    was_cut_off: "{{ munge_daemon.started | default(false) }}"
  register: slurm_daemons_host

- name: Check whether any slurmd refused the configuration
  gpufleet.cluster.slurm_rejections:
    results: slurm_daemons_host
  run_once: true  # noqa: run-once[task]
  register: slurm_daemons_rejections

- name: Restore the old configuration
  ansible.builtin.include_tasks: roll_back.yml
  when: slurm_daemons_rejections.text != ""

- name: Turn pam_slurm_adopt on or off, which limits ssh to users with a job on the node
  gpufleet.cluster.slurm_step:
    step: guard_ssh
    adopt: "{{ inventory_hostname in slurm_plan.guarded_nodes }}"
    admin_groups: "{{ slurm_plan.pam_admin_groups }}"
    login_user: "{{ ansible_user | default('') }}"

- name: Show what changed and which nodes take no jobs
  gpufleet.cluster.slurm_summary:
    results: [slurm_daemons_controller, slurm_daemons_host]
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true  # noqa: run-once[task]
