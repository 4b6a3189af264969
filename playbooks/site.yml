---
# Install the whole cluster, or bring it in line with the inventory. A second run changes nothing.
- name: Check the inventory
  ansible.builtin.import_playbook: check-inventory.yml

- name: Wake the nodes that sleep
  ansible.builtin.import_playbook: wake.yml
  vars:
    _even_if_turned_off: true

# Before base.yml, which would take a busy node out of /etc/hosts although Slurm then refuses to remove it.
- name: Refuse a change that would do harm
  hosts: ~(slurm_controller|compute|login)$
  gather_facts: false
  become: true
  tags: [base]
  tasks:
    - name: Plan Slurm's change
      ansible.builtin.import_role:
        name: gpufleet.cluster.slurm
        tasks_from: plan

- name: Prepare the hosts
  ansible.builtin.import_playbook: base.yml

- name: Set up Slurm
  ansible.builtin.import_playbook: slurm.yml

- name: Install the job scripts
  ansible.builtin.import_playbook: job-scripts.yml

- name: Check health on a schedule
  ansible.builtin.import_playbook: health-service.yml

- name: Prepare for benchmarks
  ansible.builtin.import_playbook: benchmark-setup.yml

- name: Set up monitoring
  ansible.builtin.import_playbook: monitoring.yml
