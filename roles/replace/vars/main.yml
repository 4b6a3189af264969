---
_replace_node: "{{ slurm_node_name | default(health_service_node_name | default(inventory_hostname), true) }}"
_replace_fingerprints: "{{ [replace_fingerprints] | flatten | join(',') | split(',') | map('trim') | select }}"
_replace_retry_s: 3
_replace_retries: "{{ (replace_recovery_minutes | float * 60 / _replace_retry_s) | int }}"
