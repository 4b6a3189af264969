---
# The scripts of benchmark/jobs/, for users to submit or copy. See docs/user-guide.md.
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml

- name: Lock the cluster against other runs
  ansible.builtin.import_playbook: lock.yml

- name: Install the job scripts where jobs are submitted
  hosts: ~(slurm_controller|login)$
  gather_facts: false
  become: true
  tags: [job-scripts]
  roles:
    - gpufleet.cluster.job_scripts
