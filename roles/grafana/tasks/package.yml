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
  when: not (ansible_check_mode and grafana_package_copy is changed)
  block:
    - name: Install it with apt
      ansible.builtin.apt:
        deb: "{{ _grafana_package_copy }}"
      when: ansible_facts.os_family == 'Debian'

    # The host may have no way to fetch the makers' key. The admin who chose the file vouches for it.
    - name: Install it with dnf
      ansible.builtin.dnf:
        name: "{{ _grafana_package_copy }}"
        disable_gpg_check: true
      when: ansible_facts.os_family == 'RedHat'
