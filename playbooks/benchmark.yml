---
# Run nccl-tests and fio as Slurm jobs, and name the bad nodes. See docs/benchmarks.md.
#   ansible-playbook playbooks/benchmark.yml                                 the idle nodes
#   ansible-playbook playbooks/benchmark.yml -e benchmark_suite=full --limit gpu_cluster_a
#   ansible-playbook playbooks/benchmark.yml -e benchmark_nodes=a055         retest a node that gpufleet drained
#   ansible-playbook playbooks/benchmark.yml -e benchmark_resume=true        continue after Ctrl-C
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml
  vars:
    _spelt_prefixes: [benchmark, gpufleet]

- name: Wake the sleeping nodes
  ansible.builtin.import_playbook: wake.yml

- name: Compare the nodes' names with Slurm's
  ansible.builtin.import_playbook: check-names.yml

- name: Benchmark the cluster
  hosts: slurm_controller:all # all, so that no --limit can skip the play and look like a success
  gather_facts: false
  become: true
  tasks:
    - name: Run the benchmark campaign from the controller # noqa: run-once[task]
      gpufleet.cluster.benchmark:
      delegate_to: "{{ groups.slurm_controller[0] | default(inventory_hostname) }}"
      run_once: true
