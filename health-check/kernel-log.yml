---
# Rules for the kernel log. The Xids are in xid.yml. docs/add-a-check.md has an example.
#
# pattern          A Python regular expression. It is matched at the start of the message, after the time and the host.
#                  <PCI> stands for a PCI address. Lines with the same values in the named groups give one finding.
#                  So that no user can fake a fault, it should match more than 15 characters (the length of a
#                  process name), and not start with .* or \S+ (users also name files and cgroups).
# patterns         A list of more such expressions, each with the same groups.
# summary          The text of the finding. It may use the named groups, as in {device}.
# action           The next step. reset-gpu, reboot and repair fail the node; none, fix-job and fix-config warn.
# check            The finding's name in JSON and metrics. By default it is the name of the rule.
# drains           With false, the rule fails a saved log but only warns on a live node. Use it if the device may be
#                  unused, if the fault may be over, or if a job can cause it.
# times, within_s  The rule needs that many lines in that time. Such a failure is soft, and ends an hour after the last.
# rearmed_by       A pattern with the same groups. Until it matches, repeats of the line count as one.
# recovered_by     A pattern with the same groups. When it matches, the finding ends.
# echo_of          Another rule's name, or a list. This rule reports nothing if that one reports the same groups.
# normal_at_boot   The line is ignored in the first three minutes after a boot. In an excerpt of a log it may still warn.
# outlasts_boot    In a saved log the rule still warns after a later boot, like every fault that needs a repair.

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
  summary: nvidia-peermem was given an invalid context
  action: none
peermem-symbols:
  check: peermem
  patterns:
    - 'nvidia_peermem: (?:Unknown symbol|disagrees about version of symbol) '
    - 'nv_peer_mem: (?:Unknown symbol|disagrees about version of symbol) '
  summary: The module for GPUDirect RDMA cannot be loaded. Rebuild it against the installed GPU and network drivers
  action: fix-config
gpu-without-address-space:
  pattern: 'NVRM: (?:This PCI I/O region .{0,80}NVRM: )?BAR\d is 0M @ 0x0+ \(PCI:(?P<gpu>\w{4,8}:\w\w:\w\w)'
  summary: GPU {gpu} was given no address space. Turn on Above 4G Decoding in the BIOS, or boot with pci=realloc
  action: fix-config
gpu-not-supported:
  pattern: 'NVRM: The NVIDIA GPU (?P<gpu>\w{4,8}:\w\w:\w\w)\.\d \(PCI ID: [\w:]+\)(?!.*fallen off)'
  summary: The driver refuses GPU {gpu}. Check its version, or the GPU if others of its kind work
  action: fix-config
gpu-taken:
  pattern: 'NVRM: The NVIDIA probe routine was not called for \d+ device'
  summary: Another driver, such as nouveau or vfio-pci, holds a GPU
  action: fix-config
gpu-probe:
  patterns:
    - 'NVRM: The NVIDIA probe routine failed for \d+ device'
    - 'nvidia(?:: probe of <PCI>| <PCI>: probe with driver nvidia) failed'
  summary: The driver could not start every GPU
  action: none
  echo_of: [gpu-without-address-space, gpu-not-supported, off-the-bus-at-start]
driver-mismatch:
  pattern: 'NVRM: API mismatch: the client '
  recovered_by: 'NVRM: loading NVIDIA '
  summary: A program's NVIDIA libraries do not match the loaded driver. Reboot after an upgrade, or fix the container
  action: fix-config
gpu-reset-required:
  patterns:
    - 'NVRM: .{0,200}\[NV_ERR_RESET_REQUIRED\]'
    - 'NVRM: Rate limiting GSP RPC error prints for GPU '
  summary: The driver says that a GPU needs a reset
  action: reset-gpu
  drains: false # it names no GPU; nvidia-smi and Xid 154 do
  echo_of: [Xid 62, Xid 79, Xid 95, Xid 119, Xid 120, Xid 154, Xid 175]
gpu-lost:
  check: off-the-bus
  pattern: 'NVRM: .{0,200}\[NV_ERR_GPU_IS_LOST\]'
  summary: The driver has lost a GPU from the bus
  action: reboot
  drains: false
  echo_of: [Xid 79, off-the-bus]
gpu-firmware-silent:
  pattern: 'NVRM: (?:GPU\d+ )?\w+: (?:Memory Subsystem Error detected|\*+ GSP Timeout)'
  summary: A GPU's GSP firmware stopped answering
  action: reset-gpu
  drains: false
  echo_of: [Xid 119, Xid 120, Xid 175]
gpu-uvm-fatal:
  patterns:
    - 'NVRM: .{0,80}uvm encountered global fatal error'
    - 'nvidia-uvm: .{0,120}Encountered a global fatal error'
  summary: The driver's unified memory had a fatal error, so no CUDA program can start
  action: reboot
  drains: false # Xid 154 follows
nvlink-discovery:
  pattern: 'NVRM: (?:GPU\d+ )?knvlink\w+: (?:Failed to update Rx Detect Link mask|Getting peer\d.s postRxDetLinkMask fail)'
  summary: The driver could not find a GPU's NVLinks
  action: reboot
  drains: false # the count of links fails the node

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
sxid-rest:
  check: sxid
  pattern: '(?:nvidia-nvswitch\d+: )?SXid \(PCI:(?P<switch><PCI>)\): (?P<code>\d+), (?:Severity|Data)'
  summary: "SXid {code}: NVSwitch {switch} had an error. The line that says whether it is fatal is missing"
  action: none
  echo_of: [sxid-fabric, sxid-fatal, sxid-other]

# Network adapters. The ports check decides whether a port that stays down is in use.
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
adapter-fatal:
  patterns:
    - 'mlx5_core (?P<device><PCI>): (?:\S+ \d+\): )?(?:Fatal error \d+ detected|device.s health compromised)'
    - 'mlx5_core (?P<device><PCI>): (?:\S+ \d+\): )?(?:health recovery (?:failed|flow aborted)|PCI slot is unavailable)'
  recovered_by: 'mlx5_core (?P<device><PCI>): (?:\S+ \d+\): )?health recovery succeeded'
  summary: Network adapter {device} has stopped working
  action: reboot
  drains: false
adapter-recovered:
  pattern: 'mlx5_core (?P<device><PCI>): (?:\S+ \d+\): )?health recovery succeeded'
  summary: Network adapter {device} had a fatal error, and has recovered
  action: none
adapter-firmware:
  patterns:
    - 'mlx5_core (?P<device><PCI>): (?:\S+ \d+\): )?(?:Health issue observed|synd 0x\w+: )'
    - 'mlx5_core (?P<device><PCI>): print_health_info:'
    - 'mlx5_core (?P<device><PCI>): \S+ \d+\): \S+ (?:timeout\. Will cause a leak|\S+ No done completion)'
  summary: The firmware of network adapter {device} reports an error, or does not answer
  action: none
  echo_of: [adapter-fatal, adapter-recovered]
adapter-start:
  patterns:
    - 'mlx[45]_core: probe of (?P<device><PCI>) failed'
    - 'mlx[45]_core (?P<device><PCI>): probe with driver \w+ failed'
    - 'mlx5_core (?P<device><PCI>): (?:\S+ \d+\): )?mlx5_(?:load_one|init_one|pci_init) failed'
  summary: The driver could not start network adapter {device}
  action: reboot
  drains: false
transmit-timeout:
  patterns:
    - 'NETDEV WATCHDOG: (?P<port>\S+) \(\w+\): transmit queue \d+ timed out'
    - '[\w-]+ <PCI> (?P<port>[^\s:]+): (?:NETDEV WATCHDOG: |TX timeout|Detected (?:Tx|Hardware) Unit Hang)'
  summary: "{port} stopped sending, and had to be reset"
  action: none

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
pcie-non-fatal-received:
  check: pcie-aer
  pattern: '[\w-]+ <PCI>: AER: (?:Multiple )?Uncorrect\w+ \(Non-Fatal\) error (?:message )?received(?::| from) (?P<device>\S+)'
  summary: PCIe device {device} had an uncorrected, non-fatal error
  action: none
  echo_of: pcie-non-fatal
pcie-corrected:
  check: pcie-aer
  pattern: '[\w-]+ (?P<device><PCI>): (?:AER: +)?PCIe Bus Error: severity=Correct'
  times: 50
  within_s: 600
  summary: PCIe device {device} has many corrected errors
  action: none
pcie-contained: # DPC cuts off all that is behind the port. Pulling a disk does that too.
  check: pcie-aer
  pattern: 'pcieport (?P<port><PCI>): DPC:? (?:containment event|ERR_(?:NON)?FATAL |unmasked uncorrectable|RP PIO error)'
  patterns: ['dpc (?P<port><PCI>):pcie\w+: DPC containment event']
  recovered_by: &recovery 'pcieport (?P<port><PCI>): (?:AER: )?[Dd]evice recovery successful'
  summary: PCIe port {port} has cut off its device after an error
  action: reboot
  drains: false
pcie-not-recovered:
  check: pcie-aer
  pattern: 'pcieport (?P<port><PCI>): (?:AER: )?[Dd]evice recovery failed'
  recovered_by: *recovery
  summary: The device behind PCIe port {port} did not recover from an error
  action: reboot
  drains: false # the kernel also logs this for a driver that has no recovery code, such as NVIDIA's
  echo_of: pcie-contained
pcie-recovered:
  check: pcie-aer
  pattern: *recovery
  summary: The device behind PCIe port {port} had an error, and has recovered
  action: none
pcie-link-down:
  pattern: 'pcie(?:port|hp) (?P<port><PCI>):(?:pcie\w+:| pciehp:) Slot\([^)]*\): (?:Link Down|Card not present)'
  summary: PCIe port {port} lost its device
  action: none
  normal_at_boot: true
  echo_of: pcie-contained
pcie-no-answer:
  pattern: '[\w-]+ (?P<device><PCI>): (?:not ready \d+ms after .{1,30}; giving up|.{0,70}(?:device|space) inaccessible)'
  summary: PCIe device {device} does not answer
  action: reboot
  drains: false
iommu-fault:
  patterns:
    - '[\w-]+ (?P<device><PCI>): (?:AMD-Vi: )?Event logged \[IO_PAGE_FAULT'
    - 'AMD-Vi: Event logged \[IO_PAGE_FAULT device=(?P<device>[\w:]+\.\d)'
    - 'DMAR: ?\[DMA (?:Read|Write)[^\]]*\] Request device \[(?P<device>[\w:]+\.\w+)\]'
  summary: The IOMMU blocked transfers of device {device}. For transfers between GPUs, boot with iommu=pt and turn off ACS
  action: fix-config
  normal_at_boot: true

# Disks. Only a failed array drains a node, because a single disk may be a hot spare, a USB stick or the BMC's.
nvme-dead:
  check: disk-dead
  patterns:
    - 'nvme (?P<disk>nvme\d+): (?:Disabling device after reset failure|Removing after probe failure)'
    - 'nvme (?P<disk>nvme\d+): Device not ready; aborting (?:reset|initialisation)'
  summary: Disk {disk} has stopped working
  action: repair
  drains: false
nvme-reset:
  check: disk-error
  pattern: 'nvme (?P<disk>nvme\d+): (?:controller is down; will reset|I/O .{1,80} timeout, (?:reset|disable) controller)'
  summary: Disk {disk} stopped answering, and was reset
  action: none
  echo_of: nvme-dead
disk-offline:
  check: disk-dead
  patterns:
    - 'sd (?P<disk>\d+:\d+:\d+:\d+): (?:\[\w+\] )?(?:Device offlined|rejecting I/O to (?:offline|dead) device)'
    - '(?P<disk>ata\d+)(?:\.\d\d)?: (?:reset failed, giving up|disable device$)'
    - 'block (?P<disk>nvme\w+): no available path - failing I/O'
  summary: Disk {disk} has stopped working
  action: repair
  drains: false
disk-medium:
  check: disk-error
  pattern: '(?:blk_update_request: |print_req_error: )?critical medium error, dev (?P<disk>(?:sd|nvme)\w+),'
  summary: Disk {disk} has sectors that it cannot read or write
  action: repair
  drains: false
disk-io:
  check: disk-error
  patterns:
    - '(?:blk_update_request: |print_req_error: |end_request: )?I/O error, dev (?P<disk>(?:sd|x?vd|nvme|md|dm-)\w+),'
    - 'Buffer I/O error on dev(?:ice)? (?P<disk>(?:sd|x?vd|nvme|md|dm-)\w+),'
  summary: Disk {disk} had I/O errors
  action: none
  echo_of: [disk-medium, file-system-stopped]
array-failed:
  check: disk-dead
  patterns:
    - &stripe-lost 'md/(?:raid0|linear):?(?P<array>md\w+): Disk failure on \S+ detected, failing array'
    - 'md/raid:(?P<array>md\w+): Cannot continue operation'
  recovered_by: 'md: (?P<array>md\w+) stopped' # an admin has stopped it, to create it again
  summary: RAID array {array} has failed
  action: repair
array-degraded:
  check: disk-dead
  pattern: &member-lost 'md/raid(?:1|10)?:(?P<array>md\w+): Disk failure on \S+, disabling device'
  recovered_by: 'md: (?P<array>md\w+): recovery done'
  summary: RAID array {array} has lost a disk
  action: repair
  drains: false
  echo_of: array-failed
array-mended: # a hot spare may have replaced the dead disk, which is still in the server
  check: disk-error
  patterns: [*stripe-lost, *member-lost]
  summary: RAID array {array} lost a disk, and was then rebuilt or stopped. Check that the disk has been replaced
  action: none
  echo_of: [array-failed, array-degraded]
file-system-stopped: # not on a loop device, whose image may be a user's
  check: file-system
  patterns:
    - 'EXT4-fs \((?!loop)(?P<disk>[\w-]+)\): (?:Remounting filesystem read-only|I/O error while writing superblock)'
    - 'XFS \((?!loop)(?P<disk>[\w-]+)\): (?:Filesystem has been shut down|.{0,200}Shutting down filesystem)'
    - 'BTRFS(?: info|: error) \(device (?!loop)(?P<disk>[\w-]+)[^)]*\): forced readonly'
  summary: The file system on {disk} has stopped taking writes after an error
  action: repair
  drains: false
file-system-damaged:
  check: file-system
  patterns:
    - 'EXT4-fs error \(device (?!loop)(?P<disk>[\w-]+)\): \w+:\d+: (?:(?:inode #|block )\d+: )*comm '
    - 'XFS \((?!loop)(?P<disk>[\w-]+)\): (?:Metadata (?:corruption|CRC error) detected|Corruption detected)'
  summary: The file system on {disk} is damaged. Unmount it and check it
  action: none
  echo_of: file-system-stopped

# Shared file systems. A server that is down is down for all nodes, and draining them fixes nothing.
nfs-server:
  check: shared-file-system
  pattern: 'nfs: server (?P<server>\S+) not responding'
  recovered_by: 'nfs: server (?P<server>\S+) OK'
  summary: NFS server {server} did not answer. Check the server and the network
  action: none
lustre-server:
  check: shared-file-system
  patterns:
    - 'Lustre: (?P<target>[\w-]+?)-(?:mdc|osc)-\w+: Connection to \S+ \(at \S+\) was lost'
    - 'LustreError: (?:11-0: )?(?P<target>[\w-]+?)-(?:mdc|osc)-\w+: operation \w+ to node \S+ failed: rc = -1(?:9|07|10)$'
  recovered_by: 'Lustre: (?P<target>[\w-]+?)-(?:mdc|osc)-\w+: Connection restored to '
  summary: The connection to Lustre's {target} was lost. Check the server and the network
  action: none
lustre-evicted:
  check: shared-file-system
  pattern: 'LustreError: (?:167-0: )?(?P<target>[\w-]+?)-(?:mdc|osc)-\w+: This client was evicted'
  summary: Lustre's {target} evicted this node, so jobs may have lost data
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
memory-corrected-at-once:
  check: memory-corrected
  pattern: 'EDAC MC\d+: [1-9]\d+ CE (?:.{0,60}? )?on (?P<module>\S.{0,60}?) \('
  summary: The host's memory has many corrected errors in {module}. Plan to replace that module
  action: none
  echo_of: memory-corrected
memory-corrected:
  pattern: 'EDAC MC\d+: [1-9]\d* CE (?:.{0,60}? )?on (?P<module>\S.{0,60}?) \('
  times: 10
  within_s: 86400
  summary: The host's memory has many corrected errors in {module}. Plan to replace that module
  action: none
hardware-corrected:
  patterns:
    - 'mce: \[Hardware Error\]: Machine check events logged'
    - '(?:\{\d+\})?\[Hardware Error\]: (?:event severity: corrected|Corrected error)'
  times: 20
  within_s: 86400
  summary: The host has many corrected hardware errors, often of its memory. Read the BMC's event log
  action: none
  echo_of: [memory-corrected, memory-corrected-at-once]
hardware-uncorrected:
  patterns:
    - 'mce: \[Hardware Error\]: CPU \d+: Machine Check: \w+ Bank \d+: [abef][0-9a-f]{15}' # the status's bit UC is set
    - '(?:\{\d+\})?\[Hardware Error\]: (?:event severity: recoverable|Uncorrected, |Deferred error|System Fatal)'
    - '\{\d+\}\[Hardware Error\]: +Error \d+, type: (?:fatal|recoverable)'
  summary: The host had a hardware error that it could not correct. Read the BMC's event log
  action: none
  echo_of: [machine-check, memory-error, previous-boot]
previous-boot:
  check: kernel-crash
  patterns:
    - 'BERT: (?:Error records from previous boot|\[Hardware Error\]: Skipped \d+ error records)'
    - '\[Hardware Error\]: event severity: fatal'
  summary: The firmware recorded a hardware error in the previous boot. Read the BMC's event log
  action: none
  outlasts_boot: true
kernel-panic:
  check: kernel-crash
  pattern: '(?:---\[ end )?Kernel panic - not syncing: (?P<cause>[\w ,.:!/-]{0,80}[\w!])?'
  summary: "Kernel panic: {cause}"
  action: reboot
  drains: false
  outlasts_boot: true
kernel-oops:
  check: kernel-crash
  patterns:
    - 'BUG: (?:kernel NULL pointer dereference|unable to handle (?:kernel|page fault))'
    - 'Unable to handle kernel (?:NULL pointer|paging request)'
    - 'kernel BUG at \S+:\d+!'
    - '(?:Oops|general protection fault|invalid opcode|divide error|Internal error)[:,] .{0,120}\[#\d+\]'
  summary: The kernel had an oops, and may be damaged
  action: reboot
  drains: false
  outlasts_boot: true
  echo_of: kernel-panic
kernel-warning:
  pattern: 'WARNING: (?:CPU: \d+ PID: \d+ at |\S+ at \S+, CPU#\d+: )'
  summary: The kernel found a state that should not occur, and logged a call trace
  action: none
  normal_at_boot: true
call-trace:
  patterns:
    - '(?:\[<\w+>\] )?(?:\? )?[\w.]+\+\dx[0-9a-f]+/\dx' # with a fixed 0, this would be tried on every line
    - 'RIP: 0010:\S+\+0x'
  summary: The kernel logged a call trace. The lines above it say why
  action: none
  normal_at_boot: true
  echo_of:
    [kernel-panic, kernel-oops, kernel-warning, hard-lockup, soft-lockup, hung-task, out-of-memory, out-of-memory-kill,
     file-system-stopped, file-system-damaged, gpu-firmware-silent, Xid 79, Xid 119, Xid 120, Xid 175, unknown-error]
hard-lockup:
  check: soft-lockup
  patterns:
    - '(?:NMI watchdog: |watchdog: (?:CPU\d+: )?)?Watchdog detected hard LOCKUP on cpu'
    - '(?:rcu: )?INFO: rcu_\w+ (?:self-)?detected (?:expedited )?stall'
    - 'BUG: workqueue lockup - pool'
  summary: A CPU was stuck in the kernel
  action: none
  echo_of: soft-lockup
hung-task:
  pattern: 'INFO: task .{1,60}:\d+ blocked (?:in I/O wait )?for more than \d+ seconds'
  summary: A process hung in the kernel for minutes, as when a file system or a GPU does not answer
  action: none
unknown-nmi:
  pattern: 'Uhhuh\. NMI received for unknown reason|NMI: (?:PCI system error|IOCK error)'
  summary: The hardware raised an NMI. Read the BMC's event log
  action: none
cpu-hot:
  pattern: '(?:mce: )?CPU\d+: (?:Core|Package) temperature (?:is )?above threshold'
  times: 10
  within_s: 3600
  summary: The CPUs are slowed down by heat
  action: none
cpu-hot-at-once: # the kernel logs few such lines, and counts the rest
  check: cpu-hot
  pattern: '(?:mce: )?CPU\d+: (?:Core|Package) temperature (?:is )?above threshold.{0,40}total events = \d{4}'
  summary: The CPUs are slowed down by heat
  action: none
  echo_of: cpu-hot
overheated:
  check: kernel-crash
  pattern: 'thermal thermal_zone\d+: (?:\S+ )?critical temperature reached|reboot: HARDWARE PROTECTION shutdown'
  summary: The host shut down because it was too hot. Check its cooling
  action: none
  outlasts_boot: true
messages-dropped:
  check: log-records-lost
  pattern: '\*\* \d+ printk messages dropped \*\*'
  summary: The console dropped messages, so a fault may have been missed
  action: none
soft-lockup:
  pattern: '(?:NMI )?watchdog: BUG: soft lockup - CPU'
  summary: A CPU was stuck in the kernel
  action: none
out-of-memory:
  pattern: 'oom-kill:constraint=CONSTRAINT_'
  summary: The kernel killed a process for lack of memory
  action: fix-job
out-of-memory-kill:
  check: out-of-memory
  pattern: '(?:Memory cgroup o|O)ut of memory: Kill(?:ed)? process \d'
  summary: The kernel killed a process for lack of memory
  action: fix-job
  echo_of: out-of-memory
