"""List Slurm's default for each key."""

from __future__ import annotations

from collections.abc import Sequence

from gpufleet.slurm.conf.model import Pairs, parse
from gpufleet.slurm.conf.values import whole_number

_SLURM_CONF = """
AccountingStorageHost=localhost AccountingStoragePort=6819 AcctGatherNodeFreq=0 AuthType=auth/munge
BatchStartTimeout=10 BcastExclude=/lib,/usr/lib,/lib64,/usr/lib64 CompleteWait=0 CredType=cred/munge
DefMemPerCPU=0 DefMemPerNode=0 EioTimeout=60 EnforcePartLimits=NO EpilogMsgTime=2000 FairShareDampeningFactor=1
FirstJobId=1 GroupUpdateForce=1 GroupUpdateTime=600 HashPlugin=hash/k12 HealthCheckInterval=0
HealthCheckNodeState=ANY InactiveLimit=0 JobAcctGatherFrequency=30 JobFileAppend=0 JobRequeue=1 KillOnBadExit=0
KillWait=30 LaunchType=launch/slurm LogTimeFormat=iso8601_ms MaxArraySize=1001 MaxBatchRequeue=5 MaxJobCount=10000
MaxJobId=67043328 MaxMemPerCPU=0 MaxMemPerNode=0 MaxStepCount=40000 MaxTasksPerNode=512 MessageTimeout=10
MinJobAge=300 OverTimeLimit=0 PreemptMode=OFF PrEpPlugins=prep/script PriorityCalcPeriod=5 PriorityDecayHalfLife=7-0
PriorityMaxAge=7-0 PriorityUsageResetPeriod=NONE PriorityWeightAge=0 PriorityWeightAssoc=0 PriorityWeightFairshare=0
PriorityWeightJobSize=0 PriorityWeightPartition=0 PriorityWeightQOS=0 ProctrackType=proctrack/cgroup
PropagatePrioProcess=0 PropagateResourceLimits=ALL ResumeRate=300 ResumeTimeout=60 ResvOverRun=0 ReturnToService=0
RoutePlugin=route/default SchedulerTimeSlice=30 SchedulerType=sched/backfill SlurmctldDebug=info
SlurmctldPidFile=/var/run/slurmctld.pid SlurmctldPort=6817 SlurmctldTimeout=120 SlurmdDebug=info
SlurmdPidFile=/var/run/slurmd.pid SlurmdPort=6818 SlurmdSpoolDir=/var/spool/slurmd SlurmdTimeout=300 SlurmdUser=root
SlurmSchedLogLevel=0 SlurmUser=root StateSaveLocation=/var/spool SuspendRate=60 SuspendTime=UNLIMITED
SuspendTimeout=30 TCPTimeout=2 TmpFS=/tmp UnkillableStepTimeout=60 VSizeFactor=0 WaitTime=0
"""
_FROM_RELEASE = {
    (0, 0): "GetEnvTimeout=2 PriorityType=priority/basic SelectType=select/linear TreeWidth=50",
    (23, 11): "PriorityType=priority/multifactor SelectType=select/cons_tres TreeWidth=16",
    (25, 5): "GetEnvTimeout=120",
}
_FIRST_WITH_DEPENDENT_DEFAULTS = (24, 5)

NODE = parse("CoreSpecCount=0 MemSpecLimit=0 RealMemory=1 State=UNKNOWN TmpDisk=0 Weight=1").settings
PARTITION = parse(
    """
    AllocNodes=ALL AllowAccounts=ALL AllowGroups=ALL AllowQos=ALL DefaultTime=NONE DefMemPerNode=0
    GraceTime=0 MaxCPUsPerNode=UNLIMITED MaxCPUsPerSocket=UNLIMITED MaxMemPerNode=0 MaxNodes=UNLIMITED
    MaxTime=UNLIMITED MinNodes=0 OverSubscribe=NO PriorityJobFactor=1 PriorityTier=1 State=UP
    """
).settings
CGROUP = parse(
    """
    AllowedRAMSpace=100 AllowedSwapSpace=0 CgroupMountpoint=/sys/fs/cgroup CgroupPlugin=autodetect
    MaxKmemPercent=100 MaxRAMPercent=100 MaxSwapPercent=100 MinKmemSpace=30 MinRAMSpace=30
    """
).settings


def of_slurm_conf(release: Sequence[int], settings: Pairs) -> Pairs:
    """Some defaults depend on other `settings`. Defaults that depend on the release are left out if it is unknown."""
    changes = [text for first, text in _FROM_RELEASE.items() if release and tuple(release) >= first]
    found = parse("\n".join([_SLURM_CONF, *changes])).settings
    is_recent = tuple(release) >= _FIRST_WITH_DEPENDENT_DEFAULTS
    if is_recent and "cons_tres" in {**found, **settings}["selecttype"].lower():
        found["selecttypeparameters"] = "CR_Core_Memory"
    unkillable = 5 * (whole_number(settings.get("messagetimeout", "")) or 0)
    if unkillable > int(found["unkillablesteptimeout"]) and (is_recent or not release):
        found["unkillablesteptimeout"] = str(unkillable) if release else ""
    return found
