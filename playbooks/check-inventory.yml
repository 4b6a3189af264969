---
# Looks at the whole inventory, also under --limit, and contacts no host.
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml

- name: Check the inventory
  hosts: all
  gather_facts: false
  tags: [always]
  tasks:
    - name: Look for mistakes in the inventory
      gpufleet.cluster.check_inventory:
      run_once: true  # noqa: run-once[task]

    - name: Refuse a --limit that leaves nothing to do
      ansible.builtin.fail:
        msg: --limit names no host of the group {{ _needed_group }}. Add one, such as {{ _needed[0] }}, or leave it out.
      vars:
        _needed: "{{ groups[_needed_group][:1] if _needed_group == 'slurm_controller' else groups[_needed_group] }}"
      when: _needed_group is defined and _needed | intersect(ansible_play_hosts_all) | length == 0
      run_once: true  # noqa: run-once[task]
