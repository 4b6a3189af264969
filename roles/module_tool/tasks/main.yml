---
- name: Gather the host's OS family if it is not known yet
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution]
  when: ansible_facts.os_family is undefined

- name: Find the host's module tool
  ansible.builtin.import_tasks: find.yml

- name: Install the module tool
  gpufleet.cluster.packages:
    names: ["{{ _module_tool_chosen.package }}"]
  when: not module_tool_found.is_installed

- name: Set up the module tool for login shells and bash scripts
  gpufleet.cluster.files:
    files:
      - path: "{{ _module_tool_profile }}"
        content: "{{ lookup('template', 'profile.sh.j2') }}"
        validate: [sh, -n]
      # Also with a site's own tool: a job may bring this BASH_ENV from another host.
      - path: "{{ _module_tool_bash_env }}"
        content: "{{ lookup('template', 'bash_env.bash.j2') }}"
        validate: [bash, -n]

- name: Look for BASH_ENV in /etc/environment
  gpufleet.cluster.find_lines:
    path: /etc/environment
    lines: BASH_ENV={{ _module_tool_bash_env }}
  register: module_tool_environment

- name: Set BASH_ENV for sessions that read no profile, such as `ssh login sbatch job.sh`
  ansible.builtin.lineinfile:
    path: /etc/environment
    line: BASH_ENV={{ _module_tool_bash_env }}
    state: "{{ 'present' if module_tool_found.sets_bash_env else 'absent' }}"
    create: true
    mode: "0644"
  when: module_tool_environment.found != module_tool_found.sets_bash_env or module_tool_environment.mode != '0644'
