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
  ansible.builtin.template:
    src: gpufleet-backup.service.j2
    dest: /etc/systemd/system/gpufleet-backup.service
    owner: root
    group: root
    mode: "0644"
  register: slurm_backup_service

- name: Write the backup's timer
  ansible.builtin.template:
    src: gpufleet-backup.timer.j2
    dest: /etc/systemd/system/gpufleet-backup.timer
    owner: root
    group: root
    mode: "0644"
    validate: >-
      sh -c 'test -z "$1" || systemd-analyze calendar "$1"' %s {{ slurm_backup_schedule | quote }}
  register: slurm_backup_timer

- name: Turn the schedule on or off
  ansible.builtin.systemd_service:
    name: gpufleet-backup.timer
    state: "{{ slurm_backup_schedule | ternary('started', 'stopped') }}"
    enabled: "{{ slurm_backup_schedule != '' }}"
    daemon_reload: "{{ slurm_backup_service is changed or slurm_backup_timer is changed }}"
  when: not (ansible_check_mode and slurm_backup_timer is changed)

- name: Write the backups' settings, and test new settings with a backup
  gpufleet.cluster.slurm_backup:
    folder: "{{ slurm_backup_folder }}"
    copy_folder: "{{ slurm_backup_copy_folder }}"
    shares: "{{ base_shared_mounts | default(['/home']) }}"
    cluster: "{{ slurm_cluster_name | default('gpufleet') }}"
    schedule: "{{ slurm_backup_schedule }}"
