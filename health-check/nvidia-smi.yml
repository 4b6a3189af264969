---
# What nvidia-smi prints in place of an answer. A pattern is matched at the start of a line, and the
# summary may use its named groups. Any other failure of nvidia-smi is `unknown`.
#
# `status` is fail unless a rule says warn or unknown. `normal_without_gpu` marks what a job also sees
# when it has asked for no GPU: in a job's log, that is not the node's fault.
- pattern: 'Unable to determine the device handle for GPU\d*:? ?(?P<gpu>\w{4,8}:\w\w:\w\w)'
  summary: nvidia-smi cannot reach GPU {gpu}
  action: reboot
- pattern: 'Unable to determine the device handle for (?i:gpu)|(?:Unable|Failed|Error)[^|\n]*GPU is lost|GPU is lost\.'
  summary: nvidia-smi cannot reach a GPU
  action: reboot
- pattern: No devices were found
  summary: The driver finds no GPU
  action: reboot
  normal_without_gpu: true
- pattern: "Failed to initialize NVML: Driver/library version mismatch"
  summary: The loaded NVIDIA driver does not match its libraries
  action: reboot
- pattern: "NVIDIA-SMI has failed because it couldn.t communicate|Failed to initialize NVML: Driver Not Loaded"
  summary: The NVIDIA driver is not loaded
  action: fix-config
  normal_without_gpu: true
- pattern: NVIDIA-SMI couldn.t find libnvidia-ml
  summary: The NVIDIA driver's libraries are missing
  action: fix-config
  normal_without_gpu: true
- pattern: "Failed to initialize NVML: (?:Unknown Error|Insufficient Permissions|GPU access blocked)"
  summary: nvidia-smi cannot open the GPUs; run it as root, outside any job or container
  status: unknown
  action: none
  normal_without_gpu: true
- pattern: 'WARNING: infoROM is corrupted at gpu (?P<gpu>\w{4,8}:\w\w:\w\w)'
  summary: GPU {gpu} has a corrupt InfoROM
  action: repair
- pattern: 'GPU (?P<gpu>\w{4,8}:\w\w:\w\w)\.\d(?:: In use by another client| is currently in use by another process)'
  summary: >-
    The reset of GPU {gpu} was refused; first stop gpufleet-agent, DCGM, the exporters, nvidia-persistenced
    and Fabric Manager, or reboot
  status: warn
  action: reset-gpu
