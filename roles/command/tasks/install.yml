---
- name: Install the gpufleet command, and create the folder for its metrics
  gpufleet.cluster.files:
    folders:
      - path: /var/lib/gpufleet/metrics
    files:
      - path: /usr/local/bin/gpufleet
        source: "{{ lookup('gpufleet.cluster.bundle') }}"
        mode: "0755"
  register: command_files
  notify: gpufleet command changed

- name: Gather the host's OS family if it is not known yet
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution]
  when: ansible_facts.os_family is undefined

- name: Link the command into /usr/bin, because sudo on Red Hat systems does not search /usr/local/bin
  gpufleet.cluster.files:
    links:
      /usr/bin/gpufleet: /usr/local/bin/gpufleet
  when: ansible_facts.os_family == 'RedHat'
