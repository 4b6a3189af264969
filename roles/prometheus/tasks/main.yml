---
# Before the package, which starts Prometheus, so that it never listens on every address.
- name: Set Prometheus's flags
  ansible.builtin.copy:
    content: |
      # Written by gpufleet.
      ARGS="{{ _prometheus_arguments | join(' ') }}"
    dest: /etc/default/prometheus
    owner: root
    group: root
    mode: "0644"
  notify: Restart Prometheus

- name: Install Prometheus
  ansible.builtin.package:
    name: prometheus
  register: prometheus_install

- name: Configure and run Prometheus
  when: not (ansible_check_mode and prometheus_install is changed)
  block:
    - name: Configure Prometheus
      ansible.builtin.template:
        src: prometheus.yml.j2
        dest: /etc/prometheus/prometheus.yml
        owner: root
        group: root
        mode: "0644"
        backup: true
        validate: promtool check config %s
      notify: Restart Prometheus

    - name: Run Prometheus
      ansible.builtin.systemd_service:
        name: prometheus
        state: started
        enabled: true
