---
# Before the package, whose own file would send chrony to the public pool.
- name: Configure chrony
  gpufleet.cluster.files:
    folders:
      - path: "{{ _base_chrony[ansible_facts.os_family].config | dirname }}"
    files:
      - path: "{{ _base_chrony[ansible_facts.os_family].config }}"
        content: "{{ lookup('template', 'chrony.conf.j2') }}"
        backup: true
  register: base_chrony_config

- name: Install chrony
  gpufleet.cluster.packages:
    names: [chrony]
    may_remove: true # systemd-timesyncd, or another daemon that keeps the time
  register: base_chrony_package

# Not a handler, which would never run after a later failure on the host.
- name: Run chrony
  gpufleet.cluster.service:
    name: "{{ _base_chrony[ansible_facts.os_family].service }}"
    restart: "{{ base_chrony_config is changed }}"
    read_at_start: ["{{ _base_chrony[ansible_facts.os_family].config }}"]
  when: not (ansible_check_mode and base_chrony_package is changed)
