---
# gpufleet's settings for slurm.conf. To change or add a key, set it in slurm_settings in the inventory.
# To remove one, set it to null there. Slurm 22.05 to 25.11 must all accept every key in this file.
#
# gpufleet computes these keys. slurm_settings can change them too:
#   SlurmctldHost                       the hosts of the group slurm_controller
#   StateSaveLocation, SlurmdSpoolDir   the usual folders of the Linux distribution
#   TopologyPlugin                      topology/tree, if the nodes have slurm_switch
#   PrologFlags                         Contain, with slurm_pam_adopt
#   SuspendExcStates                    DOWN,DRAIN,FAIL,MAINTENANCE, with slurm_power_saving and Slurm 23.02 or newer
#
# These keys have their own variables, and slurm_settings refuses them:
#   ClusterName                         slurm_cluster_name
#   NodeName                            the group compute, gpufleet_profile and slurm_node_settings
#   PartitionName                       slurm_partitions
#   SuspendTime, ResumeProgram, ...     slurm_power_*, while slurm_power_saving is true

AuthType: auth/munge
SlurmUser: slurm

# The role opens these ports in firewalld or ufw.
SlurmctldPort: 6817
SlurmdPort: 6818
SrunPortRange: 60001-63000

SlurmctldLogFile: /var/log/slurm/slurmctld.log
SlurmdLogFile: /var/log/slurm/slurmd.log

# Jobs share nodes. Each job gets its own cores, memory and GPUs.
SelectType: select/cons_tres
SelectTypeParameters: CR_Core_Memory
SchedulerType: sched/backfill
GresTypes: gpu

# cgroups track, limit and measure each job. See cgroup.conf.yml.
ProctrackType: proctrack/cgroup
TaskPlugin: task/cgroup,task/affinity
JobAcctGatherType: jobacct_gather/cgroup

# RDMA locks memory, so a job needs slurmd's unlimited memlock, not the limit of the user's shell.
PropagateResourceLimitsExcept: MEMLOCK

# With 2, Slurm would also return a node to service that an admin has set down.
ReturnToService: 1
RebootProgram: /sbin/reboot

# A large server needs minutes to boot, and a GPU process can need minutes to exit.
ResumeTimeout: 1200
UnkillableStepTimeout: 300

# Without this, a requeued job overwrites its own log.
JobFileAppend: 1

# Command lines can contain tokens. This hides other users' jobs in squeue, scontrol and sprio.
PrivateData: jobs

# Both are copies of run-hooks, in this folder.
Prolog: /etc/slurm/prolog
Epilog: /etc/slurm/epilog
