---
# Rules for the kernel log, besides the Xids in xid.yml.
#
# pattern     A Python regular expression, matched at the start of a message. It should need more than 15
#             characters, because a user chooses that much of some messages by naming a process. Users name
#             files and cgroups too, so it should not start with .* or \S+.
#             Lines fold into one finding when their named groups agree. <PCI> stands for a PCI address.
# summary     May use the named groups, as in {device}.
# action      reset-gpu, reboot and repair fail the node; none, fix-job and fix-config warn.
# times, within_s   Only that many lines in that time count. Such a failure is soft, and ends after a quiet hour.
# rearmed_by  A pattern with the same groups. Until it is seen, repeats of a line count as one.
# echo_of     Another rule's name. This one stays silent where that one reports the same groups.
# normal_at_boot    In a node's first three minutes the line fails nothing, and warns only in a saved log.

off-the-bus:
  pattern: 'NVRM: GPU (?:at )?(?P<gpu>\w{4}:\w\w:\w\w)\.\d:? (?:GPU )?has fallen off the bus'
  summary: GPU {gpu} has fallen off the bus
  action: reboot
  echo_of: Xid 79
off-the-bus-at-start:
  check: off-the-bus
  pattern: '(?:NVRM: The NVIDIA GPU .*)?NVRM: (?:has )?fallen off the bus and is not responding'
  summary: A GPU has fallen off the bus, and the driver cannot start it
  action: reboot
gpu-start:
  pattern: 'NVRM: GPU (?P<gpu>\w{4}:\w\w:\w\w)\.\d: RmInitAdapter failed'
  summary: GPU {gpu} could not be initialised
  action: none # if it stays so, the count of GPUs fails the node
peermem:
  pattern: 'nvidia-peermem nv_get_p2p_free_callback:\d+ ERROR detected invalid context'
  summary: nvidia-peermem was handed an invalid context
  action: none

# NVSwitch. The "Severity" and "Data" lines only continue an error.
sxid-fabric:
  check: sxid
  pattern:
    '(?:nvidia-nvswitch\d+: )?SXid \(PCI:(?P<switch><PCI>)\):
    (?P<code>12020|22003|22011|2300[1-9]|2301[0-7]), (?!Non-fatal|Severity|Data)'
  summary: "SXid {code}: NVSwitch {switch} has taken down the whole NVLink fabric"
  action: reboot
sxid-fatal:
  check: sxid
  pattern: '(?:nvidia-nvswitch\d+: )?SXid \(PCI:(?P<switch><PCI>)\): (?P<code>\d+), Fatal'
  summary: "SXid {code}: NVSwitch {switch} had a fatal error"
  action: reset-gpu
  echo_of: sxid-fabric
sxid-other:
  check: sxid
  pattern: '(?:nvidia-nvswitch\d+: )?SXid \(PCI:(?P<switch><PCI>)\): (?P<code>\d+), (?!Fatal|Severity|Data)'
  summary: "SXid {code}: NVSwitch {switch} had an error that it does not call fatal"
  action: none
  echo_of: sxid-fabric

# Network adapters. Whether a port that stays down is in use is for the check of the ports to say.
link-loss:
  pattern: 'mlx5_core (?P<device><PCI>):? (?P<port>[^\s:]+): Link down'
  summary: "{port} ({device}) lost its link"
  action: none
  normal_at_boot: true
  echo_of: link-flap
link-flap:
  pattern: 'mlx5_core (?P<device><PCI>):? (?P<port>[^\s:]+): Link down'
  rearmed_by: 'mlx5_core (?P<device><PCI>):? (?P<port>[^\s:]+): Link up'
  times: 3
  within_s: 600
  summary: "{port} ({device}) keeps losing its link"
  action: repair
  normal_at_boot: true # setting the MTU or making a bond takes the link down
cable:
  pattern: '(?:mlx5_core (?P<device><PCI>): )?(?:mlx5_\S+ \d+\): )?Port module event\[error\]: module \d+, (?P<error>.{1,60})'
  summary: "Network adapter {device} reports: {error}"
  action: none
slot-power:
  pattern: 'mlx5_core (?P<device><PCI>): \S+ \d+\): Detected insufficient power on the PCIe slot'
  summary: Network adapter {device} finds too little power on its PCIe slot
  action: none
  normal_at_boot: true

# PCIe. The port logs who sent the error, and then the sender logs it too.
pcie-fatal:
  check: pcie-aer
  pattern: '[\w-]+ <PCI>: AER: (?:Multiple )?Uncorrect\w+ \(Fatal\) error (?:message )?received(?::| from) (?P<device>\S+)'
  summary: PCIe device {device} had a fatal error
  action: reboot
pcie-fatal-detail:
  check: pcie-aer
  pattern: '[\w-]+ (?P<device><PCI>): (?:AER: +)?PCIe Bus Error: severity=Uncorrect\w+ \(Fatal\)'
  summary: PCIe device {device} had a fatal error
  action: reboot
  echo_of: pcie-fatal
pcie-non-fatal:
  check: pcie-aer
  pattern: '[\w-]+ (?P<device><PCI>): (?:AER: +)?PCIe Bus Error: severity=Uncorrect\w+ \(Non-Fatal\)'
  summary: PCIe device {device} had an uncorrected, non-fatal error
  action: none
pcie-corrected:
  check: pcie-aer
  pattern: '[\w-]+ (?P<device><PCI>): (?:AER: +)?PCIe Bus Error: severity=Correct'
  times: 50
  within_s: 600
  summary: PCIe device {device} has many corrected errors
  action: none

# The host.
memory-error:
  pattern:
    'EDAC MC\d+: [1-9]\d* UE (?:[\w-]+ )*(?:on \w|\(\w+:)|Memory failure: 0x\w+: recovery action|mce:
    Uncorrected hardware memory error|MCE: Killing .{1,60}:\d+ due to hardware memory corruption'
  summary: The host's memory had an uncorrected error
  action: repair
machine-check:
  pattern: 'mce: \[Hardware Error\]: CPU \d+: Machine Check Exception|\{\d+\}\[Hardware Error\]: event severity: fatal'
  summary: The host had a fatal hardware error
  action: repair
soft-lockup:
  pattern: '(?:NMI )?watchdog: BUG: soft lockup - CPU'
  summary: A CPU was stuck in the kernel
  action: none
out-of-memory:
  pattern: 'oom-kill:constraint=CONSTRAINT_'
  summary: The kernel killed a process for lack of memory
  action: fix-job
