---
- name: Refuse to rebuild with some hosts only  # noqa: run-once[task]
  ansible.builtin.fail:
    msg: A rebuild needs the nodes' munge key, and must know their jobs. Run without --limit.
  when: ansible_play_hosts_all is not superset(groups.slurm_controller + groups.compute)
  run_once: true

- name: List the jobs that still run
  gpufleet.cluster.rebuild_step:
    step: list_jobs
  register: restore_running
  when: "'compute' in group_names"

- name: Find and check the backup
  gpufleet.cluster.rebuild_step:
    step: begin
    backup: "{{ restore_from | string }}"
    folder: "{{ slurm_backup_folder | default('/var/backups/gpufleet') }}"
    copy_folder: "{{ slurm_backup_copy_folder | default(none) }}"
    shares: "{{ base_shared_mounts | default(['/home']) }}"
    cluster: "{{ slurm_cluster_name }}"
    release: "{{ slurm_host.platform.release }}"
    settings: "{{ slurm_plan.settings }}"
    jobs: "{{ ansible_play_hosts | map('extract', hostvars, 'restore_running') | selectattr('jobs', 'defined') | map(attribute='jobs') }}"
    discard_jobs: "{{ restore_discard_jobs | bool }}"
  diff: true
  any_errors_fatal: true
  when: inventory_hostname == slurm_plan.controller
