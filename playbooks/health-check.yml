---
# Checks every host now, in one SSH command each. The hosts need nothing installed, and nothing is changed.
# It exits non-zero if a host fails or cannot be judged. For JSON, add -e health_json=FILE.
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml
  vars:
    _spelt_prefixes: [gpufleet, health]

- name: Check the health of every host
  hosts: all
  gather_facts: false
  become: true
  vars:
    _asleep: "{{ _sleep.asleep | default([]) }}"
  tasks:
    - name: Ask Slurm which nodes power saving has switched off # noqa: run-once[task]
      gpufleet.cluster.slurm_wake:
        only_list: true
      delegate_to: "{{ groups.slurm_controller[0] | default(inventory_hostname) }}"
      run_once: true
      register: _sleep
      when: slurm_power_saving | default(false) | bool

    - name: Check the hosts, and show the verdicts even if all hosts fail
      block:
        - name: Check the kernel log, the GPUs, the ports and the host
          gpufleet.cluster.health_check:
          register: health_result
          failed_when: health_result.status | default('unknown') not in ['ok', 'warn']
          when: inventory_hostname not in _asleep
      always:
        - name: Show the verdicts # noqa: run-once[task]
          gpufleet.cluster.health_summary:
            registered: health_result
            asleep: "{{ _asleep }}"
            json_file: "{{ health_json | default('') }}"
          run_once: true
