---
# Refuses a run in which the inventory has another name for a node than Slurm has. It changes nothing.
- name: Compare the nodes' names with Slurm's
  hosts: ~compute$
  gather_facts: false
  become: true
  any_errors_fatal: true
  tags: [always]
  tasks:
    - name: Ask each node for its name in Slurm
      gpufleet.cluster.check_node_name:
      register: _names_compared
      when: _names_compared is not defined # once a run
