---
# test_contracts.py runs this once, with --limit a, and looks at each task's result by the task's name.
- name: Connections and arguments
  hosts: all
  gather_facts: false
  ignore_errors: true # noqa: ignore-errors
  environment: {FROM_PLAY: play, LEVEL: play}
  tasks:
    - name: Own host
      gpufleet.cluster.require_pmix:

    - name: Delegated in a loop
      gpufleet.cluster.require_pmix:
      delegate_to: "{{ item }}"
      loop: [b, a, c]

    - name: Block
      environment: {FROM_BLOCK: block, LEVEL: block}
      block:
        - name: Environment
          gpufleet.cluster.require_pmix:
          environment: &environment {LEVEL: "task's $HOME `id`"}

        - name: Environment under become
          gpufleet.cluster.require_pmix:
          environment: *environment
          become: true
          delegate_to: b

    - name: Unknown option
      gpufleet.cluster.health_check: {nonsense: 1}

    - name: Missing option
      gpufleet.cluster.shared_folders:

    - name: Missing for the step
      gpufleet.cluster.slurm_step: {step: install_key}

    - name: Wrong choice
      gpufleet.cluster.slurm_step: {step: instal}

    - name: Wrong type
      gpufleet.cluster.slurm_database:
        {database: d, user: u, password: hunter2, adopt: perhaps, defaults: {}, slurm_conf: {}}

    - name: Converted
      gpufleet.cluster.packages: {may_remove: "no", hold: "", versions: null, file: "~/a, $HOME b=c\n"}

    - name: Null and defaults
      gpufleet.cluster.slurm_backup: {folder: /b, cluster: c, copy_folder: null}

    - name: Diff of the answer
      gpufleet.cluster.require_pmix:
      environment: &with_diff {ANSWER: '{"changes": ["write x"], "diff": [{"before": "1", "after": "2"}]}'}
      diff: true

    - name: No diff
      gpufleet.cluster.require_pmix:
      environment: *with_diff

    - name: Real function
      gpufleet.cluster.shared_folders:
        folders: [{path: "{{ scripts }}/new", mode: "0700"}]
      vars:
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      check_mode: true
      diff: true

    - name: Unknown term
      ansible.builtin.debug:
        msg: "{{ lookup('gpufleet.cluster.health_settings', 'default') }}"

    - name: Task variable
      gpufleet.cluster.firewall: {public_ports: [80]}
      vars: {base_firewall_zone: from-task}

- name: A role's variables
  hosts: all
  gather_facts: false
  tasks:
    - name: Include
      ansible.builtin.include_role: {name: site_role}

- name: A play's variables
  hosts: a:b
  gather_facts: false
  vars:
    base_firewall_trusted_networks: [10.9.0.0/16]
    benchmark_modules: [nccl]
    gpufleet_profile: cpu
    health_service_port: 2
    slurm_node_name: node-{{ inventory_hostname }}
  tasks:
    - name: Firewall
      gpufleet.cluster.firewall: {ports: [80]}

    - name: Benchmark
      gpufleet.cluster.benchmark_settings:

    - name: Hosts
      gpufleet.cluster.hosts_lines: {hosts: [a, b, c]}

    - name: Choose the port
      ansible.builtin.import_role: {name: gpufleet.cluster.health_service, tasks_from: port}

    - name: Controller's name
      ansible.builtin.debug: {var: health_service_controller}

    - name: Nodes
      ansible.builtin.debug:
        msg: "{{ lookup('gpufleet.cluster.roster') }}"
