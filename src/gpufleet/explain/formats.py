"""List the patterns by which each tool's output is recognised. A new tool needs one entry here, and its reader."""

from __future__ import annotations

import re
from collections.abc import Callable

from gpufleet.explain import readers
from gpufleet.explain.readers import Explanation
from gpufleet.explain.unread_lines import COMMAND, SENTENCE
from gpufleet.hardware import Hardware
from gpufleet.health.judge.tools import nvidia_smi_rules
from gpufleet.health.kernel.pattern_index import without_group_names
from gpufleet.health.parse import gpu_csv, gpu_query, lspci

_NEVER = "(?!)"
# Borders, and what tools print before the first line that identifies them.
NO_CONTENT = (
    r"[\W_]*$|(?:<\?xml[^<]*|<!DOCTYPE nvidia_smi_log[^<]*)+$|(?:[A-Z][a-z]{2} +){2}\d+ [\d:]{8} \d{4}$"
    r"|Successfully ran diagnostic|Using compare file|Run length not specified"
)


class ToolFormat:
    """The patterns are matched at the start of a line, after its indentation and its host's name."""

    def __init__(
        self,
        read: Callable[[str, Hardware, Explanation], None],
        sign: str,  # a line that no other tool prints
        body: str = _NEVER,  # a line that belongs here if the one above it does
        first: str = _NEVER,  # a sign that begins another output of the same tool
        last: str = _NEVER,  # if given, every line up to this one belongs here
        filler: str = _NEVER,  # of several such lines in a row, only the last is worth keeping
        words: tuple[str, ...] = (),  # if the sign may be anywhere in a line: one of these is in it, and is found fast
    ) -> None:
        self.read, self.words, self.has_last = read, words, last != _NEVER
        self.sign, self.body, self.first, self.last, self.filler = map(re.compile, (sign, body, first, last, filler))


_XML_START = r"(?:<\?xml[^<]*)?(?:<!DOCTYPE[^<]*)?<nvidia_smi_log>"
_CSV_FIELDS_BEFORE = r'[A-Za-z][\w.]{0,50}(?: [\w.\[\]%]{1,30}){0,3}"? ?[,;\t|].{0,8000}?\b'
_CSV_HEADER = rf'(?:\| ?)?"?(?:{_CSV_FIELDS_BEFORE})?(?i:{gpu_csv.HEALTH_FIELD})[\w. \[\]]{{0,60}}"? ?(?:[,;\t|]|$)'
_CSV_VALUE = r"\d|\[|N/A|(?i:\b(?:no|yes|true|false|none|active|reset|reboot|drain|completed|in progress|\w+abled)\b)"
_CSV_ROW = rf"(?![#$(]|\S*@|{COMMAND}|{SENTENCE})(?=.*(?:{_CSV_VALUE}))(?:[^:,;\t|]{{0,30}}$|.*[,;\t|])"
_TABLE_ROW = r"[|+]"
_GPU_HEADING = r"GPU \d{1,4}: .{0,100}\(UUID: "
_QUERY_LABEL = "|".join(label for label in gpu_query.LABELS if " " in label or label == "fabric")
_PORT_FIELD = (
    r"(?i:CA type|Number of ports|\w+ version|(?:Node|Port|System image) GUID|Port(?: \d+)?|State|Rate|(?:Base|SM) lid"
    r"|LMC|Capability mask|Link layer|default gid|transport|Fatal error):|[a-z]+_\w+:|GID\[|n_gids_found|\w+$"
)
_PCI_DEVICE = (
    r"(?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[01][0-9a-f]\.[0-7] "
    r"(?:[0-9a-f]{4}: [0-9a-f]{4}:|[^:\n]{0,40}(?:controller|[Bb]ridge|peripheral|accelerators)(?: \[\w{4}\])?: )"
)
_PCI_DETAIL = (
    r"[0-9a-f]{2,3}:(?: [0-9a-f]{2}){16}|(?:Subsystem|Capabilities|Region \d|Kernel \w+|Expansion ROM|Flags)\b"
    r"|(?:.*[ \t:])?[A-Z][\w.]*[+-](?: |$)|[^:\t]{1,30}:\t|\t| {8}"
    r"|(?:Physical Slot|NUMA node|IOMMU group|Latency|Interrupt|Bus|DeviceName):|.{0,20} behind bridge"
)
_BURN_PROGRESS = r"(?:read\[\d+\] error \S+ *)?[\d.]+% +proc'd: "
_MANAGER_LOG = r"\[[A-Z][a-z]{2} +\d+ \d{4} [\d:]{8}\] \[[A-Z]+\] "


def formats() -> list[ToolFormat]:
    """The readers run in this order, because those for NVLinks and gpu-burn use the GPUs that earlier ones found."""
    errors = "|".join(without_group_names(rule.pattern.pattern) for rule in nvidia_smi_rules())
    return [
        ToolFormat(readers.bug_report, r"(?:Start|End) of NVIDIA bug report log file"),
        ToolFormat(
            readers.smi_errors, errors, body=r"NVML library version|The following GPUs|\d+ devices? (?:is|are) "
        ),
        ToolFormat(readers.smi_xml, _XML_START, first=_XML_START, last=r".*</nvidia_smi_log>\s*$"),
        ToolFormat(
            readers.smi_query,
            rf"=+NVSMI LOG=|Attached GPUs +:|GPU \w{{4,8}}:\w\w:\w\w\.\d\s*$|(?=[A-Z])(?i:{_QUERY_LABEL})(?:\s+:|\s*$)",
            body=r"(?:[A-Z]|vGPU)(?:[A-Za-z\d ./()-]{0,80}\s:(?: |$)|[A-Za-z\d./ -]{1,50}$)",
            first=r"=+NVSMI LOG=",
        ),
        ToolFormat(
            readers.smi_table,
            r"\| NVIDIA-SMI \d|\| +\d{1,4} [^|]{1,60}\| +\w+:\w\w:\w\w\.\d ",
            body=_TABLE_ROW,
            first=r"\| NVIDIA-SMI",
        ),
        ToolFormat(readers.smi_csv, _CSV_HEADER, body=_CSV_ROW, first=_CSV_HEADER),
        ToolFormat(
            readers.smi_csv, r".{0,200}--query-.*noheader", body=_CSV_ROW, first=".*noheader", words=("noheader",)
        ),
        ToolFormat(
            readers.nvlinks,
            rf"{_GPU_HEADING}|Link \d+: (?:[\d.,]+ GB/s|<?(?i:inactive))|(?:NVML: )?Unable to retrieve N[Vv][Ll]ink",
            body=r"Link \d+: |MIG \S+ +Device +\d|.{0,80}(?i:all links are inactive)",
            first="GPU 0: ",
        ),
        ToolFormat(
            readers.topology,
            r"GPU\d{1,4}\s+(?:GPU\d|NIC\d|mlx|CPU Affinity|X\s|X$|NV\d|SYS|NODE|PHB|PXB|PIX)",
            body=r"(?:NIC|mlx\d_)\d|(?:NIC )?Legend:|\S+ += (?:Self|Connection)",
            first=r"GPU0\s+(?:GPU1|CPU)",
        ),
        ToolFormat(
            readers.port_listing,
            r"CA \W\S+\W\s*$|hca_id:\s|Infiniband device |ib(?:panic|warn):|(?:Physical|phys) state:"
            r"|State: +(?:Active|Down)|state:\s+PORT_|link \S{1,64}/\d+:? .{0,120}physical_state "
            r"|DEV\s+PORT\s+INDEX|\w{1,64}\s+\d+\s+\d+\s+(?:[0-9a-f]{4}:){7}",
            body=_PORT_FIELD,
        ),
        ToolFormat(
            readers.dcgm_json,
            r'\{\s*$|(?:\{.{0,4000}?)?"(?:DCGM (?:GPU )?Diagnostic|Overall Health)"',
            body=r'["{}\]]|\[\s*(?:["{\]]|$)',
        ),
        ToolFormat(
            readers.dcgm_tables,
            r"\| (?:Diagnostic +\| Result|Health Monitor Report|Overall Health)"
            r"|\| [\w/ ]{25} \| (?:GPU\d+: )?(?:Pass|Fail|Warn|Skip)(?: - (?:All|GPU)|  +\|)",
            body=_TABLE_ROW,
            first=r"\| (?:Diagnostic +\| Result|Health Monitor Report)",
        ),
        ToolFormat(
            readers.pci_devices,
            rf"{_PCI_DEVICE}|Lnk(?:Cap|Sta):|!!! Unknown header type",
            body=f"{lspci.DEVICE}|{_PCI_DETAIL}",
            filler=r"(?!Lnk(?:Cap|Sta):|!!!|\S*\w\w:\w\w\.\d )",
        ),
        ToolFormat(
            readers.burn,
            rf"{_BURN_PROGRESS}|Burning for \d+ seconds|Initialized device \d+ with|Tested \d+ GPUs:|GPU \d+: FAULTY"
            r"|Couldn.t init a GPU test|Failure during compute: |No clients are alive",
            body=r"GPU \d+: OK|Summary at:|Results are \d|Killing processes|Freed memory|Uninitted|done\s*$|read\[\d"
            r"|Couldn.t init|No CUDA devices",
            first="Burning for",
            filler=rf"{_BURN_PROGRESS}[^!]*$",
        ),
        ToolFormat(
            readers.fabric_manager,
            rf"{_MANAGER_LOG}(?:\[tid \d+\]|.*(?:NVSwitch|fabric manager))|Failed to start .{{0,40}}fabric manager",
            body=rf"{_MANAGER_LOG}|Message payload|Fabric Manager Log",
            filler=rf"{_MANAGER_LOG}(?<=\[INFO\] )(?!.*Successfully configured)",
        ),
        ToolFormat(
            readers.fabric_manager,
            r".{0,100}(?:fabricmanager(?:-start\.sh)?\[\d+\]: |fabricmanager\.service(?: - NVIDIA|:? [Ff]ailed)"
            r"|: (?:Failed to start|Stopped) .{0,40}fabric manager|fabric manager NVIDIA GPU driver)",
            body=r"(?:Loaded|Active|Process|Main PID|Tasks|Memory|CPU|CGroup|Drop-In|Invocation|Docs): |[└├]",
            words=("fabricmanager", "fabric manager"),
        ),
    ]
