---
- name: Mark the shared mounts on the controller # noqa: run-once[task]
  gpufleet.cluster.shared_mounts:
    mounts: "{{ base_shared_mounts }}"
  register: base_shares
  run_once: true
  delegate_to: "{{ _base_controller }}"

- name: Check that the host has the same mounts
  gpufleet.cluster.shared_mounts:
    marks: "{{ base_shares.marks }}"

- name: Check the NVIDIA driver
  gpufleet.cluster.nvidia_driver:
    profile: "{{ gpufleet_profile }}"
    profiles: "{{ gpufleet_profiles | default({}) }}"
    minimum: "{{ base_nvidia_driver_minimum | string }}"
  when: gpufleet_profile is defined
