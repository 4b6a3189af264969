"""Restart the jobs that ask for it, after a hard fault or a hang.

`faults`, `lost_nodes`, `policy` and `steps` decide, and touch no clock, file or process. `service` and `requeuer` act.
"""
