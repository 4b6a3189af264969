---
- name: Choose the health service's port # noqa: run-once[task]
  gpufleet.cluster.health_port:
    port: >-
      {{ lookup('gpufleet.cluster.play_hostvars', _health_service_host).health_service_port
      | default(health_service_port) | default(omit) }}
  register: health_service_chosen
  run_once: true
  delegate_to: "{{ _health_service_host }}"
