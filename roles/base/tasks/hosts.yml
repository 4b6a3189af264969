---
- name: Collect the addresses of the hosts, and of removed nodes that Slurm still has # noqa: run-once[task]
  gpufleet.cluster.hosts_lines:
    hosts: "{{ _base_hosts }}"
  register: base_hosts_file
  run_once: true
  delegate_to: "{{ _base_controller }}"

- name: Look for the cluster in /etc/hosts
  gpufleet.cluster.find_lines:
    path: /etc/hosts
    lines: "# BEGIN gpufleet\n{{ base_hosts_file.lines | trim }}\n# END gpufleet"
  register: base_hosts_block

# At the top, because the first match wins, and Debian maps a host's own name to a loopback address.
- name: List the cluster in /etc/hosts
  ansible.builtin.blockinfile:
    path: /etc/hosts
    marker: "# {mark} gpufleet"
    block: "{{ base_hosts_file.lines }}"
    insertbefore: BOF
  when: not base_hosts_block.found
