---
- name: Check that the nodes can be replaced # noqa: run-once[task]
  gpufleet.cluster.replace_step:
    step: plan
    nodes: "{{ replace_nodes }}"
  delegate_to: "{{ groups.slurm_controller[0] | default(inventory_hostname) }}"
  run_once: true
  register: replace_plan

- name: Prepare the nodes for installation
  when: inventory_hostname in replace_plan.hosts
  block:
    - name: Check the new hardware's SSH host key and its name in Slurm
      gpufleet.cluster.new_hardware:
        fingerprints: "{{ _replace_fingerprints }}"
      register: replace_host

    # Otherwise Slurm would give the node jobs as soon as its slurmd runs.
    - name: Drain the node
      gpufleet.cluster.replace_step:
        step: take_out
        runs_slurmd: "{{ replace_host.runs_slurmd }}"
      delegate_to: "{{ groups.slurm_controller[0] }}"
      register: replace_turn

    - name: Replace the node's SSH host key in known_hosts
      gpufleet.cluster.new_hardware:
        trust: true
        fingerprints: "{{ _replace_fingerprints }}"
      throttle: 1 # they share known_hosts
      when: replace_turn.due and replace_host.has_new_key

    # The rest of a node's health state is valid for one boot only.
    - name: Delete the old GPUs' serial numbers, in case the disk was kept
      ansible.builtin.file:
        path: "{{ health_state_dir | default('/var/lib/gpufleet/health') }}/serials.json"
        state: absent
      when: replace_turn.due

# On the controller, where a later play finds it whatever --limit says.
- name: Record the nodes to install # noqa: run-once[task]
  ansible.builtin.set_fact:
    replace_due: "{{ replace_plan.hosts | map('extract', hostvars) | selectattr('replace_turn.due')
      | map(attribute='inventory_hostname') }}"
  delegate_to: "{{ groups.slurm_controller[0] }}"
  delegate_facts: true
  run_once: true

- name: Record the parts of gpufleet to install # noqa: run-once[task]
  ansible.builtin.set_fact:
    replace_installs: "{{ replace_plan.has if hostvars[groups.slurm_controller[0]].replace_due else {} }}"
  run_once: true
