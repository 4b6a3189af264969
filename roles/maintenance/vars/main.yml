---
__maintenance_controller: "{{ groups['slurm_controller'] | first }}"
__maintenance_tasks_path: "{{ maintenance_tasks | expanduser | realpath }}"
__maintenance_retry_s: 3
__maintenance_retries: "{{ (maintenance_recovery_minutes | float * 60 / __maintenance_retry_s) | int }}"
