---
# Install the whole cluster, or bring it in line with the inventory. A second run changes nothing.
- name: Check the inventory
  ansible.builtin.import_playbook: check-inventory.yml

- name: Prepare the hosts
  ansible.builtin.import_playbook: base.yml

- name: Set up Slurm
  ansible.builtin.import_playbook: slurm.yml

- name: Check health on a schedule
  ansible.builtin.import_playbook: health-service.yml

- name: Prepare for benchmarks
  ansible.builtin.import_playbook: benchmark-setup.yml

- name: Set up monitoring
  ansible.builtin.import_playbook: monitoring.yml
