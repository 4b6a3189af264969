"""List the keys of Slurm 22.05 to 26.05: by the file or line that accepts them, and by the kind of their value."""

from __future__ import annotations

import re


def _listed(keys: str) -> dict[str, str]:
    """Map each key in lower case to its spelling in Slurm's manual."""
    return {key.lower(): key for key in keys.split()}


def _lowered(keys: str) -> frozenset[str]:
    return frozenset(keys.lower().split())


SLURM_CONF = _listed("""
AccountingStorageBackupHost AccountingStorageEnforce AccountingStorageExternalHost AccountingStorageHost
AccountingStorageLoc AccountingStorageParameters AccountingStoragePass AccountingStoragePort AccountingStorageTRES
AccountingStorageType AccountingStorageUser AccountingStoreFlags AccountingStoreJobComment AcctGatherEnergyType
AcctGatherFilesystemType AcctGatherInterconnectType AcctGatherNodeFreq AcctGatherProfileType AllowSpecResourcesUsage
AuthAltParameters AuthAltTypes AuthInfo AuthType BackupAddr BackupController BatchStartTimeout BcastExclude
BcastParameters BurstBufferParameters BurstBufferType CertgenParameters CertgenType CertmgrParameters CertmgrType
CliFilterParameters CliFilterPlugins ClusterName CommunicationParameters CompleteWait ControlAddr ControlMachine
CoreSpecPlugin CpuFreqDef CpuFreqGovernors CredType DataParserParameters DebugFlags DefCpuPerGPU DefMemPerCPU
DefMemPerGPU DefMemPerNode DefRuntimePlugin DependencyParameters DisableRootJobs DownNodes EioTimeout
EnforcePartLimits Epilog EpilogMsgTime EpilogSlurmctld EpilogTimeout ExtSensorsFreq ExtSensorsType
FairShareDampeningFactor FastSchedule FederationParameters FirstJobId FrontendName GetEnvTimeout GpuFreqDef GresTypes
GroupUpdateForce GroupUpdateTime HashPlugin HealthCheckInterval HealthCheckNodeState HealthCheckProgram
HealthCheckTimeout HttpParserType InactiveLimit InteractiveStepOptions JobAcctGatherFrequency JobAcctGatherParams
JobAcctGatherType JobCompHost JobCompLoc JobCompParams JobCompPass JobCompPassScript JobCompPort JobCompType
JobCompUser JobContainerType JobCredentialPrivateKey JobCredentialPublicCertificate JobFileAppend JobRequeue
JobSubmitPlugins KeepAliveTime KillOnBadExit KillWait LaunchParameters LaunchType LicenseParameters Licenses
LogTimeFormat MailDomain MailProg MaxArraySize MaxBatchRequeue MaxDBDMsgs MaxJobCount MaxJobId MaxMemPerCPU
MaxMemPerNode MaxNodeCount MaxStepCount MaxTasksPerNode MCSParameters MCSPlugin MessageTimeout MetricsAuthUsers
MetricsParameters MetricsType MinJobAge MpiDefault MpiParams NamespaceType NodeFeaturesPlugins NodeName NodeSet
OverTimeLimit PartitionName PluginDir PlugStackConfig PowerAction PowerParameters PowerPlugin PreemptExemptTime
PreemptMode PreemptParameters PreemptType PrEpParameters PrEpPlugins PriorityCalcPeriod PriorityDecayHalfLife
PriorityFavorSmall PriorityFlags PriorityMaxAge PriorityParameters PrioritySiteFactorParameters
PrioritySiteFactorPlugin PriorityType PriorityUsageResetPeriod PriorityWeightAge PriorityWeightAssoc
PriorityWeightFairshare PriorityWeightJobSize PriorityWeightPartition PriorityWeightQOS PriorityWeightTRES PrivateData
ProctrackType Prolog PrologEpilogTimeout PrologFlags PrologSlurmctld PrologTimeout PropagatePrioProcess
PropagateResourceLimits PropagateResourceLimitsExcept RebootProgram ReconfigFlags RequeueExit RequeueExitHold
ResumeFailProgram ResumeProgram ResumeRate ResumeTimeout ResvEpilog ResvOverRun ResvProlog ReturnToService RoutePlugin
SallocDefaultCommand SbcastParameters SchedulerAuth SchedulerParameters SchedulerTimeSlice SchedulerType
ScronParameters SelectType SelectTypeParameters SerializerParameters SerializerPlugins SlurmctldAddr SlurmctldDebug
SlurmctldHost SlurmctldHttpAuthParameters SlurmctldLogFile SlurmctldParameters SlurmctldPidFile SlurmctldPlugstack
SlurmctldPort SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg SlurmctldSyslogDebug SlurmctldTimeout SlurmdDebug
SlurmdHttpAuthParameters SlurmdLogFile SlurmdParameters SlurmdPidFile SlurmdPort SlurmdSpoolDir SlurmdSyslogDebug
SlurmdTimeout SlurmdUser SlurmrestdHttpAuthParameters SlurmrestdParameters SlurmSchedLogFile SlurmSchedLogLevel
SlurmstepdParameters SlurmUser SrunEpilog SrunPortRange SrunProlog StateSaveLocation SuspendExcNodes SuspendExcParts
SuspendExcStates SuspendProgram SuspendRate SuspendTime SuspendTimeout SwitchParameters SwitchType TaskEpilog
TaskPlugin TaskPluginParam TaskProlog TCPTimeout TLSParameters TLSType TmpFS TopologyParam TopologyPlugin TrackWCKey
TreeWidth UnkillableStepProgram UnkillableStepTimeout UrlParserType UsePAM VSizeFactor WaitTime X11Parameters
""")
NODE = _listed("""
BcastAddr Boards CoreSpecCount CoresPerSocket CpuBind CPUs CpuSpecList Features Gres GresConf MemSpecLimit NodeAddr
NodeHostname Parameters Port RealMemory Reason RestrictedCoresPerGPU Sockets SocketsPerBoard State SuspendTime
ThreadsPerCore TmpDisk Topology TRESWeights Weight
""")
PARTITION = _listed("""
AllocNodes AllowAccounts AllowGroups AllowQos Alternate CpuBind Default DefaultTime DefCpuPerGPU DefMemPerCPU
DefMemPerGPU DefMemPerNode DenyAccounts DenyQos DisableRootJobs Exclusive ExclusiveTopo ExclusiveUser GraceTime Hidden
LLN MaxCPUsPerNode MaxCPUsPerSocket MaxMemPerCPU MaxMemPerNode MaxNodes MaxTime MinNodes Nodes OverSubscribe
OverTimeLimit PowerDownOnIdle PreemptMode Priority PriorityJobFactor PriorityTier QOS ReqResv ResumeTimeout RootOnly
SelectTypeParameters State SuspendTime SuspendTimeout Topology TRESBillingWeights
""")
CGROUP_CONF = _listed("""
AllowedDevicesFile AllowedKmemSpace AllowedRAMSpace AllowedSwapSpace CgroupAutomount CgroupJobIdPaths CgroupMountpoint
CgroupPlugin CgroupReleaseAgentDir CgroupSlice ConstrainCores ConstrainDevices ConstrainKmemSpace ConstrainRAMSpace
ConstrainSwapSpace EnableControllers EnableExtraControllers IgnoreSystemd IgnoreSystemdOnFailure MaxKmemPercent
MaxRAMPercent MaxSwapPercent MemoryLimitEnforcement MemoryLimitThreshold MemorySwappiness MinKmemSpace MinRAMSpace
SignalChildrenProcesses SystemdTimeout TaskAffinity
""")
GRES_CONF = _listed("AutoDetect Cores Count CPUs File Flags Links MultipleFiles Name Type")
TOPOLOGY_CONF = _listed("BlockName BlockSizes LinkSpeed Nodes Switches SwitchName")

_SPELLINGS = {**SLURM_CONF, **NODE, **PARTITION, **CGROUP_CONF, **GRES_CONF, **TOPOLOGY_CONF}

# Lists in which neither order nor case matters.
FLAGS = _lowered("""
AccountingStorageEnforce AccountingStorageParameters AccountingStorageTRES AccountingStoreFlags AuthAltParameters
AuthAltTypes AuthInfo BcastParameters BurstBufferParameters CertgenParameters CertmgrParameters CliFilterParameters
CommunicationParameters CpuBind CpuFreqGovernors DataParserParameters DebugFlags DependencyParameters
FederationParameters Flags HealthCheckNodeState JobAcctGatherFrequency JobAcctGatherParams JobCompParams
LaunchParameters LicenseParameters LogTimeFormat MCSParameters MetricsParameters MpiParams OverSubscribe Parameters
PowerParameters PreemptMode PreemptParameters PrEpParameters PriorityFlags PriorityParameters
PrioritySiteFactorParameters PriorityUsageResetPeriod PriorityWeightTRES PrivateData PrologFlags
PropagateResourceLimits PropagateResourceLimitsExcept ReconfigFlags RequeueExit RequeueExitHold
SchedulerParameters ScronParameters SelectTypeParameters SlurmctldHttpAuthParameters SlurmctldParameters
SlurmdHttpAuthParameters SlurmdParameters State SuspendExcStates SwitchParameters TaskPluginParam TLSParameters
TopologyParam TRESBillingWeights TRESWeights X11Parameters AutoDetect EnforcePartLimits Exclusive
""")
# Lists in which case matters.
NAMES = _lowered("""
AllowAccounts AllowGroups AllowQos BcastExclude DenyAccounts DenyQos Features Gres GresTypes Licenses
MetricsAuthUsers SuspendExcParts
""")
HOST_LISTS = _lowered("AllocNodes Nodes Switches")
PLUGINS = _lowered("""
AccountingStorageType AcctGatherEnergyType AcctGatherFilesystemType AcctGatherInterconnectType AcctGatherProfileType
AuthType BurstBufferType CertgenType CertmgrType CgroupPlugin CoreSpecPlugin CredType ExtSensorsType HashPlugin
HttpParserType JobAcctGatherType JobCompType JobContainerType LaunchType MCSPlugin MetricsType MpiDefault
NamespaceType PowerPlugin PreemptType PrioritySiteFactorPlugin PriorityType ProctrackType RoutePlugin SchedulerType
SelectType SwitchType TaskPlugin TLSType TopologyPlugin UrlParserType
""")
YES_OR_NO = _lowered("""
AccountingStoreJobComment AllowSpecResourcesUsage CgroupAutomount CgroupJobIdPaths ConstrainCores ConstrainDevices
ConstrainKmemSpace ConstrainRAMSpace ConstrainSwapSpace Default DisableRootJobs EnableControllers ExclusiveTopo
ExclusiveUser Hidden IgnoreSystemd IgnoreSystemdOnFailure LLN MemoryLimitEnforcement PowerDownOnIdle
PriorityFavorSmall ReqResv RootOnly SignalChildrenProcesses TrackWCKey UsePAM
""")
TIMES = _lowered("DefaultTime MaxTime PriorityCalcPeriod PriorityDecayHalfLife PriorityMaxAge")
LOG_LEVELS = _lowered("SlurmctldDebug SlurmctldSyslogDebug SlurmdDebug SlurmdSyslogDebug")
# A second line adds to the first.
REPEATED = _lowered("Epilog EpilogSlurmctld Prolog PrologSlurmctld SlurmctldHost")
# Each of these keys defines one object, such as a node. The rest of the line belongs to that object.
RECORDS = _lowered("DownNodes FrontendName NodeName NodeSet PartitionName PowerAction")
# Slurm still accepts these older names.
_RENAMED = {
    "acctgatherinfinibandtype": "acctgatherinterconnecttype",
    "cryptotype": "credtype",
    "feature": "features",
    "files": "file",
    "link": "links",
    "procs": "cpus",
    "sbcastparameters": "bcastparameters",
    "shared": "oversubscribe",
}
_PASSWORD_WITHIN = re.compile(r"://[^/@:]*:[^/]*@|(?:password|secret|token)=", re.IGNORECASE)


def current_name(key: str) -> str:
    """Returns the key's newest name, in lower case."""
    key = key.lower()
    return _RENAMED.get(key, key)


def spelling(key: str) -> str:
    """Returns the key as Slurm's manual writes it."""
    return _SPELLINGS.get(current_name(key), key)


def is_secret(key: str, value: str) -> bool:
    """With slurmdbd, AccountingStoragePass is the path of a socket. An address may hold a password too."""
    is_password = key.lower().endswith(("pass", "password")) and not value.startswith("/")
    return is_password or _PASSWORD_WITHIN.search(value) is not None
