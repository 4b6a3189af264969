---
- name: Refuse to rotate on some hosts only
  ansible.builtin.fail:
    msg: Hosts with different munge keys cannot talk to each other. Run without --limit.
  when: ansible_play_hosts_all is not superset(groups.slurm_controller + groups.compute + groups.login | default([]))
  run_once: true  # noqa: run-once[task]

- name: Get the new key
  gpufleet.cluster.munge_key:
    adopt: false
    given: "{{ munge_key }}"
  run_once: true  # noqa: run-once[task]
  no_log: true
  register: munge_secret

# A host that is missed later gets the controller's key from the next run of slurm.yml.
- name: Change the key on the controller, with slurmctld stopped so that no job starts
  when: inventory_hostname in groups.slurm_controller[:1]
  any_errors_fatal: true
  block:
    - name: Stop slurmctld, or refuse if jobs are running
      gpufleet.cluster.slurm_step:
        step: pause_scheduling
      register: munge_pause

    - name: Install the key on the controller
      gpufleet.cluster.slurm_step:
        step: install_key
        key: "{{ munge_secret.key }}"

- name: Stop the standby's slurmctld, which would take over
  ansible.builtin.systemd_service:
    name: slurmctld
    state: stopped
  when: inventory_hostname in groups.slurm_controller[1:]

- name: Install the key on the other hosts
  gpufleet.cluster.slurm_step:
    step: install_key
    key: "{{ munge_secret.key }}"
  when: inventory_hostname != groups.slurm_controller[0]

- name: Record the new key, so that a standby without it cannot take over
  gpufleet.cluster.standby_step:
    step: stamp_key
    is_standby: "{{ inventory_hostname != groups.slurm_controller[0] }}"
  when: "'slurm_controller' in group_names and groups.slurm_controller | length > 1"

- name: Start slurmctld
  ansible.builtin.systemd_service:
    name: slurmctld
    state: started
  when: "'slurm_controller' in group_names"

- name: Show what changed and which nodes take no jobs
  gpufleet.cluster.slurm_summary:
    results: [munge_pause]
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true  # noqa: run-once[task]
