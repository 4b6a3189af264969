---
# The usual way, kept as the benchmark's yardstick: facts, then `file` and `template` over a list of versions.
# It is run once for each library, with -e library=NAME.
- name: Write one library's modulefiles
  hosts: all
  become: true
  vars:
    versions:
      cudnn: [8.9.7, 9.2.1]
      nccl: [2.21.5, 2.22.3]
  tasks:
    - name: Make the folder
      ansible.builtin.file:
        path: "{{ modulefiles }}/{{ library }}"
        state: directory
        mode: "0755"

    - name: Write a modulefile for each version
      ansible.builtin.template:
        src: modulefile.j2
        dest: "{{ modulefiles }}/{{ library }}/{{ item }}"
        mode: "0644"
      loop: "{{ versions[library] }}"
