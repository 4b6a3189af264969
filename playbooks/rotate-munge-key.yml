---
# Give the cluster the key in munge_key or, without that variable, a new one. Refused while jobs run.
- name: Check the inventory
  ansible.builtin.import_playbook: check-inventory.yml

- name: Lock the cluster against other runs
  ansible.builtin.import_playbook: lock.yml

- name: Wake the sleeping nodes
  ansible.builtin.import_playbook: wake.yml

- name: Rotate the munge key
  hosts: ~(slurm_controller|compute|login)$
  gather_facts: false
  become: true
  tasks:
    - name: Rotate the key
      ansible.builtin.import_role:
        name: gpufleet.cluster.munge
        tasks_from: rotate
