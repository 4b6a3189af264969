---
_replace_fingerprints: "{{ [replace_fingerprints] | flatten | join(',') | split(',') | map('trim') | select }}"
_replace_retry_s: 3
_replace_retries: "{{ (replace_recovery_minutes | float * 60 / _replace_retry_s) | int }}"
