---
- name: Check the folder for the backups' second copy
  gpufleet.cluster.slurm_backup:
    folder: "{{ slurm_backup_folder }}"
    copy_folder: "{{ slurm_backup_copy_folder }}"
    shares: "{{ base_shared_mounts | default(['/home']) }}"
    cluster: "{{ slurm_cluster_name | default('gpufleet') }}"
    schedule: "{{ slurm_backup_schedule }}"
  check_mode: true
  diff: false
  changed_when: false
  timeout: 120 # the share may hang
  any_errors_fatal: true
  when: inventory_hostname in groups.slurm_controller[:1]
