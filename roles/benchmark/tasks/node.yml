---
- name: Install fio
  ansible.builtin.package:
    name: fio

- name: Unpack nccl-tests
  when: benchmark_nccl_tests_archive != ""
  block:
    - name: Create the folder for nccl-tests
      ansible.builtin.file:
        path: &folder /opt/gpufleet/nccl-tests/{{ benchmark_nccl_tests_archive | basename }}
        state: directory
        mode: "0755"
      register: benchmark_folder

    - name: Unpack the archive
      ansible.builtin.unarchive:
        src: "{{ benchmark_nccl_tests_archive }}"
        dest: *folder
        owner: root
        group: root
        mode: u=rwX,go=rX
      when: not (ansible_check_mode and benchmark_folder is changed)
