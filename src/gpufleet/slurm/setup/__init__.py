"""Install and configure Slurm on a host.

A run's steps are, in order: survey, install, the munge key, the daemons' configuration, and pam_slurm_adopt.
gpufleet.admin.slurm renders the files, and decides from the surveys whether the run may start.
"""
