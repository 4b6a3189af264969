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
