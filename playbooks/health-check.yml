---
# Checks every host now, in one SSH command each. Nothing need be installed, and nothing is changed.
# It exits non-zero if a host fails or cannot be judged. For JSON, add -e health_json=FILE.
- name: Check that there are hosts
  ansible.builtin.import_playbook: require-hosts.yml

- name: Check the health of every host
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Check the hosts, and report also when all of them fail
      block:
        - name: Check the kernel log, the GPUs, the ports and the host
          gpufleet.cluster.health_check:
          register: health_result
          failed_when: health_result.status | default('unknown') not in ['ok', 'warn']
      always:
        - name: Verdicts # noqa: run-once[task]
          gpufleet.cluster.health_summary:
            registered: health_result
            json_file: "{{ health_json | default('') }}"
          run_once: true
