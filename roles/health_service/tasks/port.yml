---
- name: Choose the health service's port # noqa: run-once[task]
  gpufleet.cluster.health_port:
  register: health_service_chosen
  run_once: true
  delegate_to: "{{ _health_service_host }}"
