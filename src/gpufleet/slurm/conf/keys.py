"""Group Slurm's keys by the kind of value that they take."""

from __future__ import annotations

import re

from gpufleet.slurm.conf.vocabulary import SPELLINGS

_FLAGS = """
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
# Each of these keys defines one object, such as a node. The rest of the line belongs to that object.
_RECORDS = "DownNodes FrontendName NodeName NodeSet PartitionName PowerAction"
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

FLAGS = frozenset(_FLAGS.lower().split())  # lists in which neither order nor case matters
NAMES = frozenset(_NAMES.lower().split())  # lists in which case matters
HOST_LISTS = frozenset(_HOST_LISTS.lower().split())
PLUGINS = frozenset(_PLUGINS.lower().split())
YES_OR_NO = frozenset(_YES_OR_NO.lower().split())
TIMES = frozenset(_TIMES.lower().split())
LOG_LEVELS = frozenset(_LOG_LEVELS.lower().split())
REPEATED = frozenset(_REPEATED.lower().split())  # a second line adds to the first
RECORDS = frozenset(_RECORDS.lower().split())


def current_name(key: str) -> str:
    """Returns the key's newest name, in lower case."""
    key = key.lower()
    return _RENAMED.get(key, key)


def spelling(key: str) -> str:
    """Returns the key as Slurm's manual writes it."""
    return SPELLINGS.get(current_name(key), key)


def is_secret(key: str, value: str) -> bool:
    """With slurmdbd, AccountingStoragePass is the path of a socket. An address may hold a password too."""
    is_password = key.lower().endswith(("pass", "password")) and not value.startswith("/")
    return is_password or _PASSWORD_WITHIN.search(value) is not None
