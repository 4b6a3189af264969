---
- name: Stop the standby's services, which would take over meanwhile
  gpufleet.cluster.standby_step:
    step: pause
  delegate_to: "{{ groups.slurm_controller | last }}"
  register: restore_standby
  when: groups.slurm_controller | length > 1 and (restore_state | bool or restore_health | bool)

- name: Restore the backup
  block:
    - name: Load the backup's parts
      gpufleet.cluster.slurm_restore:
        folder: "{{ slurm_backup_folder | default('') }}"
        backup: "{{ restore_from | string }}"
        overwrite: "{{ restore_overwrite | bool }}"
        database: "{{ restore_database | bool }}"
        state: "{{ restore_state | bool }}"
        health: "{{ restore_health | bool }}"
        benchmarks: "{{ restore_benchmarks | bool }}"
        discard_jobs: "{{ restore_discard_jobs | bool }}"
  always:
    - name: Start the standby's services again
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        state: started
      delegate_to: "{{ groups.slurm_controller | last }}"
      loop: "{{ restore_standby.stopped | default([]) }}"
