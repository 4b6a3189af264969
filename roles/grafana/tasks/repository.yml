---
- name: Fetch the key of Grafana's repository
  ansible.builtin.get_url:
    url: "{{ _grafana_repository.url }}/{{ _grafana_repository.key_name }}"
    checksum: "{{ grafana_repository_key_checksum }}"
    dest: "{{ _grafana_repository.key }}"
    owner: root
    group: root
    mode: "0644"
    backup: true

- name: Add Grafana's repository
  ansible.builtin.template:
    src: "{{ _grafana_repository.file | basename }}.j2"
    dest: "{{ _grafana_repository.file }}"
    owner: root
    group: root
    mode: "0644"
    backup: true
  register: grafana_repository_file

- name: Install Grafana
  gpufleet.cluster.packages:
    versions:
      grafana: "{{ _grafana_version | string }}"
  when: not (ansible_check_mode and grafana_repository_file is changed)
