---
- name: Install MariaDB
  gpufleet.cluster.packages:
    names: [mariadb-server]
  register: slurm_database_package

- name: Start MariaDB
  gpufleet.cluster.service:
    name: mariadb
  when: not (ansible_check_mode and slurm_database_package is changed)

- name: Create the database and write slurmdbd.conf
  gpufleet.cluster.slurm_database:
    database: "{{ slurm_database_name }}"
    user: "{{ slurm_database_user }}"
    password: "{{ slurm_database_password }}"
    adopt: "{{ slurm_database_adopt | bool }}"
    defaults: "{{ __slurm_database_defaults }}"
    slurm_conf: "{{ slurm_plan.settings }}"
    settings: "{{ slurm_database_settings }}"
  register: slurm_database_conf

- name: Configure MariaDB
  gpufleet.cluster.files:
    files:
      - path: "{{ __slurm_database_mariadb_folder[slurm_host.family] }}/zz-gpufleet.cnf"
        content: "{{ lookup('template', 'mariadb.cnf.j2') }}"
  register: slurm_database_mariadb_conf

# Not a handler: slurmctld needs the database before the play's handlers run.
- name: Restart MariaDB if its file is newer
  gpufleet.cluster.service:
    name: mariadb
    restart: "{{ slurm_database_mariadb_conf is changed }}"
    read_at_start: ["{{ __slurm_database_mariadb_folder[slurm_host.family] }}/zz-gpufleet.cnf"]
  when: not ansible_check_mode
