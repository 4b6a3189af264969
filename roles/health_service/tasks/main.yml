---
- name: Choose the port
  ansible.builtin.import_tasks: port.yml

- name: Let the hosts reach the controller where firewalld or ufw runs
  gpufleet.cluster.firewall:
    ports: ["{{ health_service_chosen.port }}"]
    clients: [compute, login]
  when: inventory_hostname == _health_service_host

- name: Write the services' settings
  ansible.builtin.copy:
    content: "{{ _health_service_settings | to_nice_json }}\n"
    dest: /etc/gpufleet/service.json
    owner: root
    group: root
    mode: "0644"
    validate: /usr/local/bin/gpufleet controller --validate --settings %s

# One only: two would each fill the cap.
- name: Run the controller
  ansible.builtin.import_tasks: service.yml
  vars:
    _health_service_name: controller
  when: inventory_hostname == _health_service_host

- name: Run the agent
  ansible.builtin.import_tasks: service.yml
  vars:
    _health_service_name: agent
  when: "'compute' in group_names"

- name: Check that the node reaches the controller, and the controller reaches Slurm
  ansible.builtin.command:
    argv: [/usr/local/bin/gpufleet, status, --json, "{{ health_service_node_name }}"]
  environment: "{{ health_service_environment }}"
  register: health_service_answer
  changed_when: false
  failed_when: "'\"problem\": null' not in health_service_answer.stdout"
  retries: 5
  delay: 2
  when: "'compute' in group_names"
