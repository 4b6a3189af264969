---
# Draft each group's hardware profile from what most of its nodes have, and list those that differ. See docs/adopt.md.
# The hosts need nothing installed, and nothing is changed there.
#   ansible-playbook playbooks/draft-profiles.yml -e draft_groups=gpu_a,gpu_b -e draft_file=inventory/profiles.yml
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml

- name: Draft the hardware profiles
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Measure the CPUs, the memory, the GPUs and the ports
      gpufleet.cluster.hardware_figures:
      register: draft_result

    - name: Show the draft and the nodes that differ from it # noqa: run-once[task]
      gpufleet.cluster.draft_profiles:
        registered: draft_result
        groups: "{{ draft_groups | default([]) }}"
        file: "{{ draft_file | default('') }}"
      run_once: true
