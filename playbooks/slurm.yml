---
# Install Slurm, or make it match the inventory. See docs/slurm.md.
- name: Check the inventory
  ansible.builtin.import_playbook: check-inventory.yml

- name: Lock the cluster against other runs
  ansible.builtin.import_playbook: lock.yml

- name: Wake the sleeping nodes
  ansible.builtin.import_playbook: wake.yml
  vars:
    _even_if_turned_off: true

- name: Set up Slurm
  # An expression, because a host that is itself called login would otherwise hide the group.
  hosts: ~(slurm_controller|compute|login)$
  gather_facts: false
  become: true
  tags: [slurm]
  pre_tasks:
    - name: Check the folders for the cluster's state
      ansible.builtin.import_role:
        name: gpufleet.cluster.command
        tasks_from: check

    # With --check, the role makes this check later, after the changes have been shown.
    - name: Check the backups' folders before anything changes
      ansible.builtin.include_role:
        name: gpufleet.cluster.slurm_backup
        tasks_from: check
      when: not ansible_check_mode and slurm_plan is not defined
  roles:
    - gpufleet.cluster.slurm
    - gpufleet.cluster.munge
    - role: gpufleet.cluster.slurm_database
      when: "inventory_hostname in groups.slurm_controller[:1] and slurm_accounting | bool"
    - gpufleet.cluster.slurm_daemons
    - role: gpufleet.cluster.slurm_accounts
      when: "inventory_hostname in groups.slurm_controller[:1] and slurm_accounting | bool"
      tags: [accounts]
    - role: gpufleet.cluster.slurm_backup
      when: inventory_hostname in groups.slurm_controller[:1]
      tags: [backup]
