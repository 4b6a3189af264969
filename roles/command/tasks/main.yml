---
- name: Install the gpufleet command
  ansible.builtin.copy:
    src: "{{ lookup('gpufleet.cluster.bundle') }}"
    dest: /usr/local/bin/gpufleet
    owner: root
    group: root
    mode: "0755"
  notify: gpufleet command changed

- name: Create the folder for gpufleet's metrics
  ansible.builtin.file:
    path: /var/lib/gpufleet/metrics
    state: directory
    owner: root
    group: root
    mode: "0755"

- name: Set the folders for the cluster's state
  ansible.builtin.import_tasks: folders.yml

- name: Find the host's family, unless an earlier play has
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution]
  when: ansible_facts.os_family is undefined

- name: Link the command where sudo looks, which on Red Hat's family is not /usr/local/bin
  ansible.builtin.file:
    src: /usr/local/bin/gpufleet
    dest: /usr/bin/gpufleet
    state: link
    force: "{{ ansible_check_mode }}" # a dry run has not installed the target
  when: ansible_facts.os_family == 'RedHat'
