---
# Fatal for all, because a wrong address must not reach the other hosts' /etc/hosts either.
- name: Refuse to rename a host that runs jobs
  gpufleet.cluster.check_renaming:
  any_errors_fatal: true
  when: ansible_facts.hostname != inventory_hostname_short

- name: Name the host as the inventory does
  ansible.builtin.hostname:
    name: "{{ inventory_hostname }}"
  when: ansible_facts.hostname != inventory_hostname_short

- name: Collect the cluster's addresses # noqa: run-once[task]
  ansible.builtin.set_fact:
    base_hosts_lines: "{{ _base_hosts | gpufleet.cluster.hosts_lines(hostvars) }}"
  run_once: true

# At the top, because the first match wins, and Debian maps a host's own name to a loopback address.
- name: List the cluster in /etc/hosts
  ansible.builtin.blockinfile:
    path: /etc/hosts
    marker: "# {mark} gpufleet"
    block: "{{ base_hosts_lines }}"
    insertbefore: BOF
  vars:
    ansible_remote_tmp: /tmp # as the first module to need it, this would warn that it made the usual folder
