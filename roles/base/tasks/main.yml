---
- name: Check the shared mounts and the NVIDIA driver
  ansible.builtin.import_tasks: preflight.yml

- name: Set the host names
  ansible.builtin.import_tasks: names.yml
  when: base_set_host_names | bool

- name: Synchronise the clock
  ansible.builtin.import_tasks: time.yml
  when: base_time_servers | length > 0

- name: Install the site's packages
  gpufleet.cluster.packages:
    names: "{{ _base_packages }}"

# The controller goes first, so that hosts do not race to fill the shared home folders.
- name: Create the users and groups on the controller # noqa: run-once[task]
  gpufleet.cluster.users:
    users: "{{ base_users }}"
    groups: "{{ base_groups }}"
  run_once: true
  delegate_to: "{{ _base_controller }}"
  when: (base_users + base_groups) | length > 0

- name: Create the users and groups
  gpufleet.cluster.users:
    users: "{{ base_users }}"
    groups: "{{ base_groups }}"
  when: (base_users + base_groups) | length > 0 and inventory_hostname != _base_controller

- name: Keep the homes private # noqa: run-once[task]
  gpufleet.cluster.homes:
    users: "{{ base_users }}"
    shares: "{{ base_shared_mounts }}"
  run_once: true
  delegate_to: "{{ _base_controller }}"

- name: Hide each user's processes from the others
  gpufleet.cluster.hide_processes:
    hide: "{{ base_hide_processes | bool }}"
    unit: "{{ lookup('file', 'gpufleet-hide-processes.service') }}\n"
    bus_policy: "{{ lookup('file', 'gpufleet-hide-processes.conf') }}\n"
  when: group_names | intersect(['slurm_controller', 'login', 'compute']) | length > 0

- name: Create the shared folders # noqa: run-once[task]
  gpufleet.cluster.shared_folders:
    folders: "{{ base_shared_folders }}"
  run_once: true
  delegate_to: "{{ _base_controller }}"

- name: Open the ports where firewalld or ufw runs
  gpufleet.cluster.firewall:
    ports: "{{ _base_ports }}"
    public_ports: "{{ base_firewall_ports }}"
