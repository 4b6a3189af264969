---
# Ansible exits 0 when a play matches no host, and continues when it has read only a part of the inventory.
# A playbook that accepts any inventory sets _spelt_prefixes, to have the names of its own variables checked.
- name: Check that there is an inventory
  hosts: localhost,all  # --limit leaves out localhost
  gather_facts: false
  become: false
  tags: [always]
  tasks:
    - name: Refuse inventory files that Ansible reads wrongly
      gpufleet.cluster.check_inventory_files:
        prefixes: "{{ _spelt_prefixes | default([]) }}"
      run_once: true  # noqa: run-once[task]

    - name: Refuse an empty inventory
      ansible.builtin.fail:
        msg: >-
          The inventory has no hosts. Copy inventory/example/* to inventory/site/ and edit it, or after gpufleet init,
          fill in inventory/hosts.ini. Or name your own with -i hosts.ini. To try gpufleet without a cluster,
          run make demo in a clone.
      when: groups['all'] | length == 0
      run_once: true  # noqa: run-once[task]
