---
- name: Find the nodes that have left the inventory, but not yet Slurm # noqa: run-once[task]
  gpufleet.cluster.departed_nodes:
    hosts: "{{ _base_hosts }}"
  register: base_departed
  run_once: true
  delegate_to: "{{ _base_controller }}"

- name: Collect the cluster's addresses # noqa: run-once[task]
  ansible.builtin.set_fact:
    base_hosts_lines: "{{ _base_hosts | gpufleet.cluster.hosts_lines(hostvars, base_departed.addresses) }}"
    base_keeps_departed_nodes: "{{ base_departed.addresses | length > 0 }}"
  run_once: true

# At the top, because the first match wins, and Debian maps a host's own name to a loopback address.
- name: List the cluster in /etc/hosts
  ansible.builtin.blockinfile:
    path: /etc/hosts
    marker: "# {mark} gpufleet"
    block: "{{ base_hosts_lines }}"
    insertbefore: BOF
