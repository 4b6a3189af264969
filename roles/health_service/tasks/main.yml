---
- name: Choose the port
  ansible.builtin.import_tasks: port.yml

- name: Open gpufleet-controller's port where firewalld or ufw runs
  gpufleet.cluster.firewall:
    ports: ["{{ health_service_chosen.port }}"]
    clients: [slurm_controller, compute, login]
  when: inventory_hostname in _health_service_hosts

- name: Prepare for power cycles
  ansible.builtin.import_tasks: bmcs.yml

- name: Write service.json
  gpufleet.cluster.files:
    files:
      - path: /etc/gpufleet/service.json
        content: "{{ _health_service_settings | to_nice_json }}\n"
        validate: [/usr/local/bin/gpufleet, controller, --validate, --settings]

- name: Write the acceptance test's settings
  gpufleet.cluster.acceptance_settings:
  when: inventory_hostname in _health_service_hosts

- name: Run gpufleet-controller
  ansible.builtin.import_tasks: service.yml
  vars:
    _health_service_name: controller
  when: inventory_hostname in _health_service_hosts

- name: Let gpufleet-controller drain the new nodes until they are tested # noqa: run-once[task]
  gpufleet.cluster.new_nodes:
    step: hand_over
  environment: "{{ health_service_environment }}"
  delegate_to: "{{ _health_service_host }}"
  run_once: true

- name: Run gpufleet-agent
  ansible.builtin.import_tasks: service.yml
  vars:
    _health_service_name: agent
  when: "'compute' in group_names"

- name: Check that the node reaches gpufleet-controller, and that this reaches slurmctld
  gpufleet.cluster.ask:
    argv: [/usr/local/bin/gpufleet, status, --json, "{{ health_service_node_name }}"]
  environment: "{{ health_service_environment }}"
  register: health_service_answer
  failed_when: "'\"problem\": null' not in health_service_answer.stdout | default('')"
  retries: 10 # longer than a handover between two controllers
  delay: 2
  when: "'compute' in group_names and not ansible_check_mode"
