"""Install and configure Slurm: check the inventory, render, survey the hosts, plan, apply.

Pure: cluster, spelling, render, conf, plan, keys, systems, pam. On a host: survey, install, munge, daemons.
"""
