---
- name: Create chrony's folder
  ansible.builtin.file:
    path: "{{ _base_chrony[ansible_facts.os_family].config | dirname }}"
    state: directory
    mode: "0755"

# Before the package, whose own file would send chrony to the public pool.
- name: Configure chrony
  ansible.builtin.template:
    src: chrony.conf.j2
    dest: "{{ _base_chrony[ansible_facts.os_family].config }}"
    owner: root
    group: root
    mode: "0644"
    backup: true
  register: base_chrony_config

- name: Install chrony
  gpufleet.cluster.packages:
    names: [chrony]
    may_remove: true # systemd-timesyncd, or another daemon that keeps the time
  register: base_chrony_package

# Not a handler, which would never run after a later failure on the host.
- name: Run chrony
  ansible.builtin.systemd_service:
    name: "{{ _base_chrony[ansible_facts.os_family].service }}"
    state: "{{ (base_chrony_config is changed) | ternary('restarted', 'started') }}"
    enabled: true
  when: not (ansible_check_mode and base_chrony_package is changed)
