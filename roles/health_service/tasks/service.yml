---
- name: Install the service's unit
  ansible.builtin.template:
    src: gpufleet-{{ _health_service_name }}.service.j2
    dest: /etc/systemd/system/gpufleet-{{ _health_service_name }}.service
    owner: root
    group: root
    mode: "0644"
  register: health_service_unit

# Not a handler, which would never run after a later failure in the play.
- name: Run the service
  ansible.builtin.systemd_service:
    name: gpufleet-{{ _health_service_name }}
    state: "{{ 'restarted' if health_service_unit.changed else 'started' }}"
    daemon_reload: "{{ health_service_unit.changed }}"
    enabled: true
  when: not (ansible_check_mode and health_service_unit.changed)
