"""Slurm's keys, from release 22.05 to 26.05, by the kind of value that they take."""

from __future__ import annotations

_FLAGS = """
AccountingStorageEnforce AccountingStorageParameters AccountingStorageTRES AccountingStoreFlags AuthAltParameters
AuthAltTypes AuthInfo BcastParameters BurstBufferParameters CertgenParameters CertmgrParameters CliFilterParameters
CommunicationParameters CpuBind CpuFreqGovernors DataParserParameters DebugFlags DependencyParameters
FederationParameters Flags HealthCheckNodeState JobAcctGatherFrequency JobAcctGatherParams JobCompParams
LaunchParameters LicenseParameters LogTimeFormat MCSParameters MetricsParameters MpiParams OverSubscribe Parameters
PowerParameters PreemptMode PreemptParameters PrEpParameters PriorityFlags PriorityParameters
PrioritySiteFactorParameters PriorityUsageResetPeriod PriorityWeightTRES PrivateData PrologFlags
PropagateResourceLimits PropagateResourceLimitsExcept ReconfigFlags RequeueExit RequeueExitHold SbcastParameters
SchedulerParameters ScronParameters SelectTypeParameters SlurmctldHttpAuthParameters SlurmctldParameters
SlurmdHttpAuthParameters SlurmdParameters State SuspendExcStates SwitchParameters TaskPluginParam TLSParameters
TopologyParam TRESBillingWeights TRESWeights X11Parameters AutoDetect EnforcePartLimits Exclusive
"""
_NAMES = """
AllowAccounts AllowGroups AllowQos BcastExclude DenyAccounts DenyQos Features Gres GresTypes Licenses
MetricsAuthUsers SuspendExcParts
"""
_HOST_LISTS = "AllocNodes Nodes Switches"
_PLUGINS = """
AccountingStorageType AcctGatherEnergyType AcctGatherFilesystemType AcctGatherInterconnectType AcctGatherProfileType
AuthType BurstBufferType CertgenType CertmgrType CgroupPlugin CoreSpecPlugin CredType ExtSensorsType HashPlugin
HttpParserType JobAcctGatherType JobCompType JobContainerType LaunchType MCSPlugin MetricsType MpiDefault
NamespaceType PowerPlugin PreemptType PrioritySiteFactorPlugin PriorityType ProctrackType RoutePlugin SchedulerType
SelectType SwitchType TaskPlugin TLSType TopologyPlugin UrlParserType
"""
_YES_OR_NO = """
AccountingStoreJobComment AllowSpecResourcesUsage CgroupAutomount CgroupJobIdPaths ConstrainCores ConstrainDevices
ConstrainKmemSpace ConstrainRAMSpace ConstrainSwapSpace Default DisableRootJobs EnableControllers ExclusiveTopo
ExclusiveUser Hidden IgnoreSystemd IgnoreSystemdOnFailure LLN MemoryLimitEnforcement PowerDownOnIdle
PriorityFavorSmall ReqResv RootOnly SignalChildrenProcesses TrackWCKey UsePAM
"""
_TIMES = "DefaultTime MaxTime PriorityCalcPeriod PriorityDecayHalfLife PriorityMaxAge"
_LOG_LEVELS = "SlurmctldDebug SlurmctldSyslogDebug SlurmdDebug SlurmdSyslogDebug"
_REPEATED = "Epilog EpilogSlurmctld Prolog PrologSlurmctld SlurmctldHost"
_OTHERS = """
AccountingStorageBackupHost AccountingStorageExternalHost AccountingStorageHost AccountingStorageLoc
AccountingStoragePass AccountingStoragePort AccountingStorageUser AcctGatherNodeFreq AllowedDevicesFile
AllowedKmemSpace AllowedRAMSpace AllowedSwapSpace Alternate BackupAddr BackupController BatchStartTimeout BcastAddr
BlockName BlockSizes Boards CgroupMountpoint CgroupReleaseAgentDir CgroupSlice CliFilterPlugins ClusterName
CompleteWait ControlAddr ControlMachine Cores CoreSpecCount CoresPerSocket Count CpuFreqDef CPUs CpuSpecList
DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode DownNodes EioTimeout EnableExtraControllers EpilogMsgTime
EpilogTimeout ExtSensorsFreq FairShareDampeningFactor FastSchedule File FirstJobId FrontendName GetEnvTimeout
GpuFreqDef GraceTime GresConf GroupUpdateForce GroupUpdateTime HealthCheckInterval HealthCheckProgram
HealthCheckTimeout InactiveLimit InteractiveStepOptions JobCompHost JobCompLoc JobCompPass JobCompPassScript
JobCompPort JobCompUser JobCredentialPrivateKey JobCredentialPublicCertificate JobFileAppend JobRequeue
JobSubmitPlugins KeepAliveTime KillOnBadExit KillWait Links LinkSpeed MailDomain MailProg MaxArraySize MaxBatchRequeue
MaxCPUsPerNode MaxCPUsPerSocket MaxDBDMsgs MaxJobCount MaxJobId MaxKmemPercent MaxMemPerCPU MaxMemPerNode MaxNodeCount
MaxNodes MaxRAMPercent MaxStepCount MaxSwapPercent MaxTasksPerNode MemoryLimitThreshold MemorySwappiness MemSpecLimit
MessageTimeout MinJobAge MinKmemSpace MinNodes MinRAMSpace MultipleFiles Name NodeAddr NodeFeaturesPlugins
NodeHostname NodeName NodeSet OverTimeLimit PartitionName PluginDir PlugStackConfig Port PowerAction
PreemptExemptTime PrEpPlugins Priority PriorityJobFactor PriorityTier PriorityWeightAge PriorityWeightAssoc
PriorityWeightFairshare PriorityWeightJobSize PriorityWeightPartition PriorityWeightQOS PrologEpilogTimeout
PrologTimeout PropagatePrioProcess QOS RealMemory Reason RebootProgram RestrictedCoresPerGPU ResumeFailProgram
ResumeProgram ResumeRate ResumeTimeout ResvEpilog ResvOverRun ResvProlog ReturnToService SallocDefaultCommand
SchedulerAuth SchedulerTimeSlice SlurmctldAddr SlurmctldLogFile SlurmctldPidFile SlurmctldPlugstack SlurmctldPort
SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg SlurmctldTimeout SlurmdLogFile SlurmdPidFile SlurmdPort SlurmdSpoolDir
SlurmdTimeout SlurmdUser SlurmSchedLogFile SlurmSchedLogLevel SlurmUser Sockets SocketsPerBoard SrunEpilog
SrunPortRange SrunProlog StateSaveLocation SuspendExcNodes SuspendProgram SuspendRate SuspendTime SuspendTimeout
SwitchName SystemdTimeout TaskAffinity TaskEpilog TaskProlog TCPTimeout ThreadsPerCore TmpDisk TmpFS Topology
TreeWidth Type UnkillableStepProgram UnkillableStepTimeout VSizeFactor WaitTime Weight
"""
# Slurm reads these older names still.
_RENAMED = {
    "acctgatherinfinibandtype": "acctgatherinterconnecttype",
    "cryptotype": "credtype",
    "feature": "features",
    "files": "file",
    "link": "links",
    "procs": "cpus",
    "shared": "oversubscribe",
}

_KINDS = (_FLAGS, _NAMES, _HOST_LISTS, _PLUGINS, _YES_OR_NO, _TIMES, _LOG_LEVELS, _REPEATED, _OTHERS)
_SPELLINGS = {key.lower(): key for kind in _KINDS for key in kind.split()}

FLAGS = frozenset(_FLAGS.lower().split())  # lists in which neither order nor case matters
NAMES = frozenset(_NAMES.lower().split())  # lists in which case matters
HOST_LISTS = frozenset(_HOST_LISTS.lower().split())
PLUGINS = frozenset(_PLUGINS.lower().split())
YES_OR_NO = frozenset(_YES_OR_NO.lower().split())
TIMES = frozenset(_TIMES.lower().split())
LOG_LEVELS = frozenset(_LOG_LEVELS.lower().split())
REPEATED = frozenset(_REPEATED.lower().split())  # a second line adds to the first


def present_name(key: str) -> str:
    """In lower case."""
    key = key.lower()
    return _RENAMED.get(key, key)


def is_known(key: str) -> bool:
    return present_name(key) in _SPELLINGS


def spelt(key: str) -> str:
    """As Slurm's manual has it."""
    return _SPELLINGS.get(present_name(key), key)
