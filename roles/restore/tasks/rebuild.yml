---
- name: Install Slurm's packages
  ansible.builtin.import_role:
    name: gpufleet.cluster.slurm

- name: Get the munge key back from the other hosts
  ansible.builtin.import_role:
    name: gpufleet.cluster.munge

- name: Load the backup on the controller
  when: inventory_hostname == slurm_plan.controller
  any_errors_fatal: true
  block:
    - name: Load Slurm's database
      when: slurm_accounting | bool
      block:
        - name: Run MariaDB
          ansible.builtin.import_role:
            name: gpufleet.cluster.slurm_database
            tasks_from: mariadb

        - name: Load the database
          gpufleet.cluster.rebuild_step:
            step: load_database
            database: "{{ slurm_database_name }}"
          diff: true

        - name: Run slurmdbd
          ansible.builtin.import_role:
            name: gpufleet.cluster.slurm_database
            tasks_from: slurmdbd

    - name: List gpufleet's drains, which the backup's queue may lack
      gpufleet.cluster.rebuild_step:
        step: list_drains
      register: restore_saved

    - name: Load Slurm's state and gpufleet's records
      gpufleet.cluster.rebuild_step:
        step: load_files
        files: "{{ slurm_plan.files }}"
        drains: "{{ restore_saved.drains }}"
        kept_files: "{{ slurm_plan.kept_files }}"
      diff: true
