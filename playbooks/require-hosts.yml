---
# Ansible exits 0 when a play matches no host, which would pass for success.
- name: Check that there is an inventory
  hosts: localhost
  gather_facts: false
  become: false
  tags: [always]
  tasks:
    - name: Refuse an empty inventory
      ansible.builtin.fail:
        msg: >-
          The inventory has no hosts. Copy inventory/example/* to inventory/site/ and edit it, or after gpufleet init,
          fill in inventory/hosts.ini. Or name your own with -i hosts.ini. To try gpufleet without a cluster,
          run make demo in a clone.
      when: groups['all'] | length == 0
