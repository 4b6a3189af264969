---
- name: Read the system UUID, by which a repair recognises the node's BMC
  ansible.builtin.slurp:
    src: "{{ health_sysfs | default('/sys') }}/class/dmi/id/product_uuid"
  register: health_service_uuid_file
  failed_when: false  # the next task refuses a node that needs one and has none
  when: health_service_repair | bool

- name: Check and store the BMCs for power cycles, or remove them  # noqa: run-once[task]
  gpufleet.cluster.repair_bmcs:
    repair: >-
      {{ lookup('gpufleet.cluster.play_hostvars', _health_service_host).health_service_repair
      | default(health_service_repair) | bool }}
  delegate_to: "{{ _health_service_host }}"
  run_once: true

# With run_once, an unreachable standby would end the play for all hosts, also when that is ignored.
- name: Do the same on the standby
  gpufleet.cluster.repair_bmcs:
    repair: >-
      {{ lookup('gpufleet.cluster.play_hostvars', _health_service_host).health_service_repair
      | default(health_service_repair) | bool }}
  delegate_to: "{{ _health_service_hosts | last }}"
  ignore_unreachable: true
  when: _health_service_hosts | length > 1 and inventory_hostname == ansible_play_batch[0]
