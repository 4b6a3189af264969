---
# Lines of the kernel log that look like errors but show no fault. Any other error that kernel-log.yml
# does not know gives a warning. A rule there comes first, so nothing here can hide a known fault.
#
# summary     Why the lines are harmless.
# patterns    Python regular expressions, matched at the start of a message. <PCI> stands for a PCI address.

firmware:
  summary: Flaws in the firmware's tables, and features that it leaves off
  patterns:
    - 'ACPI(?: BIOS)?[ :]'
    - 'acpi[ _]'
    - '(?:[\w ./:-]{1,40}: )?\[Firmware (?:Bug|Warn|Info)\]'
    - '(?:ERST|HEST|GHES|EINJ|efi|efivars|pstore|DMI|SMBIOS|x86/\w+|mtrr\w*|tsc|TSC\w*|sgx|SEV|PM|PPM|ENERGY_PERF_BIAS)[: ]'
    - 'BERT: (?:Boot Error Record Table|Total records)'
    - 'RAS: Correctable Errors collector'
    - '(?:Calgary|check|Phoenix BIOS detected|AMI BIOS detected): '
    - 'Scanning (?:\d+ areas )?for low memory corruption'
    - '[\w /]{1,30} CPU bug present and SMT on'
    - '(?:kvm\w*|KVM|Spectre V\d|RETBleed|MDS|TAA|MMIO Stale Data|Speculative [\w ]+) ?: '
    - '(?:tpm\w*|ima|integrity|Lockdown|PKCS#?7|MODSIGN|blacklist|Problem loading X\.509)[: ]'
    - 'DMAR(?:-IR)?: (?:\[Firmware|Failed to (?:find handle|copy IR)|.{0,40}(?:x2apic|RMRR))'
    - 'AMD-Vi: Unable to (?:read/)?write to IOMMU perf counter'
address-space:
  summary: The kernel tries several times to place a BAR. A driver that gets none logs its own error
  patterns:
    - 'pci(?:eport|_bus)? [\w:.]+: (?:(?:VF )?BAR \d+|ROM|bridge window|can.t claim|DOE: |VPD|invalid VPD)'
    - 'pci(?:eport|_bus)? [\w:.]+: (?:Some PCI device resources|failed to (?:assign|add)|.{0,20}System wakeup)'
    - 'pcieport <PCI>: (?:DPC:? error containment capabilities|DPC: RP PIO log size|pciehp: Timeout on hotplug)'
    - 'PCI: |pci <PCI>: .{0,60}(?:quirk|workaround)'
    - '(?:pnp|system) \d\d:\w\w: '
    - '(?:platform|shpchp|ioapic:|pmd_set_huge:) '
unused-devices:
  summary: Drivers that find no device, and devices that no job needs
  patterns:
    - '(?:ipmi\w*|IPMI|i2c\w*|i801_smbus|piix4_smbus|lpc_ich|i8042|ccp|mei\w*|iTCO_\w+|sp5100.tco|wdat_wdt)[: ]'
    - '(?:power_meter|thermal thermal_zone\d+|intel_\w+|amd_pstate|pcc\w*|ioatdma|idxd|cxl\w*|hpilo|dcdbas|wmi\w*)[: ]'
    - '(?:usb|usbhid|hub|hid\S*|cdc_\w+|rndis_host|input|snd\w*|hdaudio|Bluetooth|cfg80211|ucsi\w*|nvidia-gpu)[: ]'
    - '(?:[eoux]hci\S*|serial|iwlwifi|ath\w*|rtw\w+|wl[ap]\w+)[: ]'
    - '(?:ast|mgag200|nouveau|i915|fbcon|vgaarb|\[drm[^\]]*\]|\[drm:\S+ \[(?:i915|nvidia_drm|drm\w*)\]\])[: ]'
    - '.{0,60}\[drm\] (?:Registered |REG_WAIT |Cannot find any crtc|No compatible format)'
    - '(?:Error: Driver .\w+. is already registered|fail to initialize ptp_kvm|Unable to open file: /etc/keys)'
    - 'EDAC (?:skx|i10nm|sbridge|amd64|igen6)\w*: (?!.*HANDLING)'
    - '[\w-]+ [\w:.]+: (?:Direct firmware load for|firmware: failed to load) '
modules:
  summary: What NVIDIA's and other modules say when they are loaded. The distribution has not signed them
  patterns:
    - 'NVRM: loading NVIDIA |$' # NVIDIA's lines take the level of the line before, which may be an empty error
    - '[\w-]+: (?:module verification failed|loading out-of-tree module|module license)'
    - 'Request for unknown module key '
    - 'WARNING: kernel stack (?:frame pointer|regs) at '
    - 'Warning: (?:Unmaintained|Deprecated) '
disks:
  summary: Media that are absent or a user's, features that a disk lacks, and settings whose names contain an error word
  patterns:
    - '(?:\w+: )?(?:I/O|critical \w+) error, dev (?:sr|fd|loop|zram|nbd)\d'
    - '(?:\w+: )?(?:operation not supported|critical target) error, dev .*(?:DISCARD|WRITE_ZEROES|WRITE_SAME)'
    - 'Buffer I/O error on dev(?:ice)? (?:sr|fd|loop|zram|nbd)\d'
    - '(?:sr \d|floppy|SQUASHFS|squashfs|overlayfs: |fuse: |FAT-fs |ISOFS|isofs|UDF-fs|GPT:|/dev/\w+: Can.t open)'
    - '(?:EXT4-fs|XFS)(?: \w+)? \((?:device )?loop\d'
    - 'EXT[34]-fs \(\S+\): (?:re-)?mounted'
    - 'sd [\d:]+ \[\w+\] (?:No Caching mode page|Assuming drive cache|Asking for cache data|Optimal transfer)'
    - 'sd [\d:]+ \[\w+\] .{0,30}(?:Medium not present|Media removed)'
    - 'ses [\d:]+ |scsi [\d:]+ (?:Wrong diagnostic page|Failed to (?:get diagnostic page|bind enclosure))'
    - 'ata[\d.]+: (?:failed to (?:resume link|enable AA|get (?:Identify|NCQ)|set xfermode)|READ LOG DMA|ACPI)'
    - 'nvme nvme\d+: (?:Shutdown timeout set|failed to set APST|Could not set queue count|Failed to read smart log)'
    - 'nvme\d+: .{1,40}\(0x\w+\), .{1,40}\(sct 0x0 / sc 0x[12b]\)' # a tool asked for what the disk does not offer
    - '[\w-]+: WRITE SAME failed|bcache: .{0,40}device already registered'
    - 'device-mapper: (?:core|ioctl: error adding target|table: \S+ \w+: (?:error getting device|Device lookup))'
    - '(?:megaraid_sas <PCI>|mpt\dsas_cm\d+): .{0,40}(?:TaskAbort/Reset timeout|overriding NVDATA)'
network:
  summary: The firewall's log, what peers send, and containers that start and stop
  patterns:
    - '(?:.{0,40} )?IN=\S* OUT='
    - '(?:TCP|UDP|IPv[46]|ICMPv6|netlink|bridge|docker\d|br-\w+|virbr\d|cni\d|veth\w+|cali\w+): '
    - '(?:bpfilter: |IPVS: |No such timeout policy|Failed to associated timeout policy|NFSD: Unable to \w+ (?:client|grace))'
    - 'NFS: (?:nfs4_discover_server_trunking|Registering)|FS-Cache: '
    - 'mlx5_core <PCI>: .{0,60}(?:slot power capability was not advertised|firmware version|Rate limit)'
    - 'bnxt_en <PCI>.{0,50}: Device requests max timeout'
    - '\S+: \(slave \S+\): (?:making interface|Enslaving)'
programs:
  summary: What users' programs and the system's services do
  patterns:
    - '(?:audit|kauditd\w*|traps|show_signal\w*|SELinux|AppArmor|cgroup\d?|perf|hrtimer|capability|warning|process): ?'
    - '(?:type=\d+ audit|process |Code: |potentially unexpected fatal signal|ptrace attach|Core dump to|coredump: )'
    - '(?:systemd[\w-]*|dracut[\w-]*|udevd?|printk|message repeated \d+ times)(?:\[\d+\])?:? '
    - 'NOHZ tick-stop error: '
    - 'IRQ ?\d+: set affinity failed' # when CPUs are taken offline, as to turn off SMT
    - '\w+: \d+ callbacks suppressed'
    - '(?:memory|memory\+swap|kmem|swap): usage '
    - '(?:oom_reaper: |Memory cgroup stats|\[ *\d+\] +\d+ +\d+ |pg\w*fault \d|\d+ pages )'
    - 'NVRM: .{0,200}\[NV_ERR_(?:NO_MEMORY|NOT_SUPPORTED|OBJECT_NOT_FOUND|INSUFFICIENT_PERMISSIONS)\]'
    - '(?:Kernel command line|Command line|Unknown kernel command line|BOOT_IMAGE|rcu: .{0,6}RCU |NMI watchdog: Perf)'
    - '\((?:EE|WW|II|NI|\*\*|==|--)\) ' # Xorg's log, as in nvidia-bug-report, has similar time stamps
details:
  summary: The rest of a report whose first line a rule knows
  patterns:
    - '(?:mce: |\{\d+\})?\[Hardware Error\]: '
    - 'NVRM: (?:GPU\d+ )?(?:GSP )?RPC '
    - '[\w-]+ <PCI>: (?:AER: )? *(?:device \[\w+:\w+\] error status|\[ ?\d+\] \w+|Error of this Agent|aer_\w+)'
    - '[\w-]+ <PCI>: AER: (?:Multiple )?Correct\w+ error (?:message )?received'
    - '[\w-]+ <PCI>: AER: (?:broadcast|can.t recover)'
    - '(?:DMAR: DRHD: handling fault status|#PF: |"echo 0 > /proc|Future hung task|Modules linked in: |CPU: \d+ )'
    - '(?:Hardware name: |Workqueue: |RIP: |task:|Kernel Offset: )'
    - '(?:mce: )?CPU\d+: (?:Core|Package) temperature/speed normal'
