---
- name: Restore the backup
  gpufleet.cluster.slurm_restore:
    folder: "{{ slurm_backup_folder | default('/var/backups/gpufleet') }}"
    backup: "{{ restore_from | string }}"
    overwrite: "{{ restore_overwrite | bool }}"
    state: "{{ restore_state | bool }}"
    discard_jobs: "{{ restore_discard_jobs | bool }}"
