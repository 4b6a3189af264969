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

- name: Gather the host's OS family if it is not known yet
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution]
  when: ansible_facts.os_family is undefined

- name: Link the command into /usr/bin, because sudo on Red Hat systems does not search /usr/local/bin
  ansible.builtin.file:
    src: /usr/local/bin/gpufleet
    dest: /usr/bin/gpufleet
    state: link
    force: "{{ ansible_check_mode }}" # a dry run has not installed the target
  when: ansible_facts.os_family == 'RedHat'
