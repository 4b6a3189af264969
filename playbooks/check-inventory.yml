---
# Looks at the whole inventory, also under --limit, and contacts no host.
- name: Require hosts
  ansible.builtin.import_playbook: require-hosts.yml

- name: Check the inventory
  hosts: all
  gather_facts: false
  tags: [always]
  tasks:
    - name: Look for mistakes in the inventory
      gpufleet.cluster.check_inventory:
      run_once: true  # noqa: run-once[task]
