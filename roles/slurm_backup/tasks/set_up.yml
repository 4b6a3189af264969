---
- name: Check slurm_backup_keep and slurm_backup_folder
  ansible.builtin.assert:
    that:
      - slurm_backup_keep | int > 0
      - slurm_backup_folder is abs
    fail_msg: slurm_backup_keep must be at least 1, and slurm_backup_folder an absolute path.
    quiet: true

- name: Install the command that the service runs
  ansible.builtin.import_role:
    name: gpufleet.cluster.command

- name: Write the backup's service
  gpufleet.cluster.files:
    files:
      - path: /etc/systemd/system/gpufleet-backup.service
        content: "{{ lookup('template', 'gpufleet-backup.service.j2') }}"
  register: slurm_backup_service

- name: Write the backup's timer
  gpufleet.cluster.files:
    files:
      - path: /etc/systemd/system/gpufleet-backup.timer
        content: "{{ lookup('template', 'gpufleet-backup.timer.j2') }}"
        validate: [sh, -c, 'test -z "$0" || systemd-analyze calendar "$0"', "{{ slurm_backup_schedule }}"]
  register: slurm_backup_timer

- name: Turn the schedule on or off
  gpufleet.cluster.service:
    name: gpufleet-backup.timer
    run: "{{ slurm_backup_schedule != '' }}"
  when: not (ansible_check_mode and slurm_backup_timer is changed)

- name: Write the backups' settings, and test new settings with a backup
  gpufleet.cluster.slurm_backup:
    folder: "{{ slurm_backup_folder }}"
    copy_folder: "{{ slurm_backup_copy_folder }}"
    shares: "{{ base_shared_mounts | default(['/home']) }}"
    cluster: "{{ slurm_cluster_name | default('gpufleet') }}"
    schedule: "{{ slurm_backup_schedule }}"
