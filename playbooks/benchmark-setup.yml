---
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml
  vars:
    _spelt_prefixes: [benchmark, gpufleet]

- name: Refuse to run beside another run
  ansible.builtin.import_playbook: lock.yml

- name: Wake the nodes that sleep
  ansible.builtin.import_playbook: wake.yml

- name: Check that the hosts can take it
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
