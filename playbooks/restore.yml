---
# Restore Slurm's database, the queue or gpufleet's records from a backup. Running jobs continue. See docs/accounting.md.
#   ansible-playbook playbooks/restore.yml -e restore_from=20260102T033000Z
- name: Check the inventory
  ansible.builtin.import_playbook: check-inventory.yml
  vars:
    _needed_group: slurm_controller

- name: Lock the cluster against other runs
  ansible.builtin.import_playbook: lock.yml

- name: Restore a backup
  hosts: slurm_controller[0]
  gather_facts: false
  become: true
  diff: true  # says what was restored, and where the replaced data is kept
  roles:
    - gpufleet.cluster.restore
