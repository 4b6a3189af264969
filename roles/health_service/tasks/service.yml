---
- name: Install the service's unit
  gpufleet.cluster.files:
    files:
      - path: /etc/systemd/system/gpufleet-{{ _health_service_name }}.service
        content: "{{ lookup('template', 'gpufleet-' ~ _health_service_name ~ '.service.j2') }}"
  register: health_service_unit

# Not a handler, which would never run after a later failure in the play.
- name: Run the service
  gpufleet.cluster.service:
    name: gpufleet-{{ _health_service_name }}
    restart: "{{ health_service_unit.changed }}"
    read_at_start: ["/etc/systemd/system/gpufleet-{{ _health_service_name }}.service"]
  when: not (ansible_check_mode and health_service_unit.changed)
