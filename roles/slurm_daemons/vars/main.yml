---
_slurm_daemons_guard: "{{ lookup('file', 'standby-guard') if inventory_hostname in groups.slurm_controller[1:] else '' }}"
