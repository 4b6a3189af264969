import pytest

from gpufleet.slurm.conf.differences import differences

NODES = "NodeName=n[1-2] Gres=gpu:2 Features=big\n"


def changes(file, old, new, release=()):
    before, after = (
        {"slurm.conf": NODES + text} if file == "slurm.conf" else {"slurm.conf": NODES, file: text}
        for text in (old, new)
    )
    return list(map(str, differences(before, after, release)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("KillWait=30\nMpiDefault=none\nSwitchType=switch/none\nUsePAM=0", ""),
        ("debugflags=steps,GRES\nslurmddebug=5", "SlurmdDebug=debug\nDebugFlags=Gres,Steps"),
        ("TaskPlugin=affinity,cgroup", "TaskPlugin=task/cgroup,task/affinity"),
        ("AccountingStorageEnforce=safe", "AccountingStorageEnforce=associations,limits,safe"),
        ("ControlMachine=a\nControlAddr=a\nBackupController=b\nBackupAddr=c", "SlurmctldHost=a\nSlurmctldHost=b(c)"),
        ("DefMemPerNode=9\nDefMemPerCPU=1", "DefMemPerNode=9"),
        ("NodeName=x Procs=8", "NodeName=x Sockets=8 State=UNKNOWN NodeAddr=x"),
        ("NodeName=x CPUs=7 Sockets=2 CoresPerSocket=4", "NodeName=x Boards=1 SocketsPerBoard=2 CoresPerSocket=4"),
        ("NodeName=x RealMemory=010 MemSpecLimit=9", "NodeName=x RealMemory=8"),
        (
            "PartitionName=p Nodes=ALL MaxTime=1440 Shared=YES",
            "PartitionName=p Nodes=n2,n1 MaxTime=1-0 OverSubscribe=yes:4",
        ),
        ("PartitionName=p Priority=5 PriorityTier=2", "PartitionName=p PriorityTier=5 PriorityJobFactor=5"),
        ("PartitionName=p AllowAccounts=B,a", "PartitionName=p AllowAccounts=a,b"),
        ("PartitionName=p Default=YES\nPartitionName=q Default=YES", "PartitionName=q Default=1\nPartitionName=p"),
    ],
)
def test_order_case_spelling_and_defaults_are_no_change(old, new):
    assert changes("slurm.conf", old, new) == []


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("", "KillWait=5", "KillWait: 30 (Slurm's default) -> 5"),
        ("KillWait=030", "", "KillWait: 030 -> 30"),
        ("Prolog=/a", "Prolog=/A", "Prolog: /a -> /A"),
        ("JobSubmitPlugins=a,b", "JobSubmitPlugins=b,a", "JobSubmitPlugins"),
        ("SlurmctldHost=a\nSlurmctldHost=b", "SlurmctldHost=b\nSlurmctldHost=a", "SlurmctldHost: a; b -> b; a"),
        ("DefMemPerNode=0\nDefMemPerCPU=9", "DefMemPerCPU=9", "DefMemPerCPU"),
        ("MessageTimeout=30\nUnkillableStepTimeout=60", "MessageTimeout=30", "UnkillableStepTimeout"),
        ("NodeName=x", "NodeName=X", "NodeName=X: added"),
        ("NodeName=x Features=a", "NodeName=x Features=A", "NodeName=x Features: a -> A"),
        ("PartitionName=p AllowGroups=A", "PartitionName=p AllowGroups=a", "AllowGroups"),
        ("PartitionName=p MaxTime=1:00", "PartitionName=p MaxTime=1:00:00", "MaxTime: 00:01:00 -> 01:00:00"),
        ("PartitionName=p Priority=5 PriorityTier=2", "PartitionName=p PriorityJobFactor=5 PriorityTier=2", "5 -> 2"),
        ("DisableRootJobs=1\nPartitionName=p DisableRootJobs=NO", "DisableRootJobs=1\nPartitionName=p", "DisableRoot"),
        ("MaxNodeCount=9\nPartitionName=p Nodes=ALL", "MaxNodeCount=9\nPartitionName=p Nodes=n[1-2]", "NodeSet: ALL"),
        ("JobCompPass=a", "JobCompPass=b", "JobCompPass: (hidden) -> (hidden)"),
        ("JobCompLoc=http://u:p@es/x", "", "JobCompLoc: (hidden) -> not set"),
    ],
)
def test_two_meanings_are_never_the_same(old, new, change):
    assert change in changes("slurm.conf", old, new)[0]


@pytest.mark.parametrize(
    ("file", "old", "new", "is_change"),
    [
        ("cgroup.conf", "ConstrainCores=no\nAllowedRAMSpace=100.0", "", False),
        ("cgroup.conf", "ConstrainCores=yes", "", True),
        ("gres.conf", "Name=gpu File=/a0\nName=gpu File=/a1", "NodeName=n[1-2] Name=gpu Count=2 File=/a[0-1]", False),
        ("gres.conf", "Name=gpu File=/a0 Flags=x\nName=gpu File=/a1", "Name=gpu File=/a[0-1] Flags=x", False),
        ("gres.conf", "Name=gpu File=/a0 CPUs=1", "AutoDetect=off\nName=gpu File=/a0 Cores=1", False),
        ("gres.conf", "NodeName=n[1-2] AutoDetect=off\nAutoDetect=nvml", "", False),
        ("gres.conf", "Name=gpu Count=8 File=/a0\nName=gpu Count=8 File=/a1", "Name=gpu Count=8 File=/a[0-1]", True),
        ("gres.conf", "Name=gpu Count=5\nName=gpu Count=5", "Name=gpu Count=5", True),
        ("gres.conf", "Name=gpu File=/a0 Cores=1", "Name=gpu File=/a0", True),
        ("topology.conf", "SwitchName=s Nodes=n2,n1", "switchname=s nodes=n[1-2]", False),
        (
            "topology.conf",
            "BlockName=a Nodes=n1\nBlockName=b Nodes=n2",
            "BlockName=b Nodes=n2\nBlockName=a Nodes=n1",
            True,
        ),
    ],
)
def test_the_companions(file, old, new, is_change):
    assert bool(changes(file, old, new)) == is_change


@pytest.mark.parametrize(("release", "is_change"), [((), True), ((22, 5), True), ((24, 11), False)])
def test_a_default_may_depend_on_the_release(release, is_change):
    old = "SelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory"
    assert bool(changes("slurm.conf", old, "", release)) == is_change
