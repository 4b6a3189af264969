---
- name: Find the distribution
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, pkg_mgr]
  when: ansible_facts.os_family is undefined

- name: Look for the other module tool
  ansible.builtin.stat:
    path: "{{ _module_tool_rival.init }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  register: module_tool_rival_init

# The package manager would remove it, and `module` would stop working in running jobs.
- name: Refuse to replace the other module tool
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} has {{ _module_tool_rival.package }}, but module_tool_name is {{ module_tool_name }}.
      Set module_tool_name to {{ _module_tool_chosen.rival }}, or purge that package while no job runs.
  when: module_tool_rival_init.stat.exists

- name: Install the module tool
  ansible.builtin.package:
    name: "{{ _module_tool_chosen.package }}"

- name: Set up login shells
  ansible.builtin.template:
    src: profile.sh.j2
    dest: "{{ _module_tool_profile }}"
    owner: root
    group: root
    mode: "0644"
    validate: sh -n %s

- name: Set up bash scripts
  ansible.builtin.template:
    src: bash_env.bash.j2
    dest: "{{ _module_tool_bash_env }}"
    owner: root
    group: root
    mode: "0644"
    validate: bash -n %s

- name: Set up sessions that read no profile, such as `ssh login sbatch job.sh`
  ansible.builtin.lineinfile:
    path: /etc/environment
    regexp: ^BASH_ENV=
    line: BASH_ENV={{ _module_tool_bash_env }}
    create: true
    mode: "0644"
