---
- name: Copy Grafana's package to the host
  ansible.builtin.copy:
    src: "{{ grafana_package }}"
    dest: "{{ _grafana_package_copy }}"
    owner: root
    group: root
    mode: "0644"
  register: grafana_package_copy

- name: Install the package
  gpufleet.cluster.packages:
    file: "{{ _grafana_package_copy }}"
  when: not (ansible_check_mode and grafana_package_copy is changed)
