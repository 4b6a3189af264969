---
# Fatal for all, because a wrong address must not reach the other hosts' /etc/hosts either.
- name: Refuse to rename a host that Slurm knows by its present name
  gpufleet.cluster.check_renaming:
    present: "{{ ansible_facts.hostname }}"
  any_errors_fatal: true
  register: base_renaming

- name: Set the host name from the inventory
  ansible.builtin.hostname:
    name: "{{ base_renaming.name }}"
  when: base_renaming.name != ""

- name: Write /etc/hosts
  ansible.builtin.import_tasks: hosts.yml
