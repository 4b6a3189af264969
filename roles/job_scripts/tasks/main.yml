---
- name: Create the folder for the job scripts
  ansible.builtin.file:
    path: "{{ job_scripts_dir }}"
    state: directory
    owner: root
    group: root
    mode: "0755"

- name: Install the job scripts
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: "{{ job_scripts_dir }}/"
    owner: root
    group: root
    mode: "0644"
  loop: "{{ query('gpufleet.cluster.job_scripts') }}"
  loop_control:
    label: "{{ item | basename }}"
