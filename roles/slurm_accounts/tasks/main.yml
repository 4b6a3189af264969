---
- name: Set the accounts, users and QOS
  gpufleet.cluster.slurm_accounts:
    cluster: "{{ slurm_cluster_name | lower }}"
    qos: "{{ slurm_accounts_qos }}"
    tree: "{{ slurm_accounts_tree }}"
    user_defaults: "{{ slurm_accounts_user_defaults }}"
    prune: "{{ slurm_accounts_prune | bool }}"
    users: "{{ base_users | default([]) }}"
    enforcement: "{{ slurm_plan.enforcement | default(omit) }}"
    allow_stopping_users: "{{ slurm_allow_stopping_users | default(false) | bool }}"
  register: slurm_accounts_set

- name: Save the accounts for the standby, which takes over without the database
  gpufleet.cluster.standby_step:
    step: save_accounts
    have_changed: "{{ slurm_accounts_set is changed }}"
  when: groups.slurm_controller | default([]) | length > 1
