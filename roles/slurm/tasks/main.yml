---
- name: Plan the change
  ansible.builtin.import_tasks: plan.yml

- name: Install and hold the packages, with prolog, epilog and log rotation
  gpufleet.cluster.slurm_step:
    step: install
    family: "{{ slurm_host.family }}"
    uid: "{{ slurm_plan.uid }}"
    controller_release: "{{ slurm_plan.release }}"
    parts: "{{ _slurm_parts | combine({'pam': inventory_hostname in slurm_plan.guarded_nodes}) }}"
    packages: "{{ slurm_packages }}"
    pmix_library: "{{ slurm_host.platform.missing_pmix }}"
    has_own_slurm: "{{ slurm_host.has_own_slurm }}"
    settings: "{{ slurm_plan.settings }}"
    shared_state: "{{ slurm_plan.settings.statesavelocation if groups.slurm_controller | length > 1 else '' }}"
    hook_runner: "{{ lookup('file', 'run-hooks') }}\n"
    log_rotation: "{{ lookup('file', 'logrotate') }}\n"
    slurmd_unit: "{{ lookup('template', 'slurmd.conf.j2') }}"

- name: Open Slurm's ports where firewalld or ufw runs
  gpufleet.cluster.firewall:
    ports: "{{ slurm_plan.ports[inventory_hostname] }}"
    clients: [slurm_controller, compute, login]

- name: Set up power saving, or remove it
  ansible.builtin.import_tasks: power.yml
