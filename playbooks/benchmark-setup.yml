---
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml
  vars:
    _spelt_prefixes: [benchmark, gpufleet]

- name: Lock the cluster against other runs
  ansible.builtin.import_playbook: lock.yml

- name: Wake the sleeping nodes
  ansible.builtin.import_playbook: wake.yml

- name: Check the hosts before any change
  ansible.builtin.import_playbook: check-hosts.yml
  vars:
    _parts: [benchmark]

- name: Prepare for benchmarks
  hosts: slurm_controller:compute
  gather_facts: false
  become: true
  tags: [benchmark]
  roles:
    - gpufleet.cluster.benchmark
