---
# What nvidia-smi prints in place of an answer. A pattern is matched at the start of a line, and the
# summary may use its named groups. Any other failure of nvidia-smi is `unknown`.
- pattern: 'Unable to determine the device handle for GPU\d*:? ?(?P<gpu>\w{4,8}:\w\w:\w\w)'
  summary: nvidia-smi cannot reach GPU {gpu}
  action: reboot
- pattern: 'Unable to determine the device handle for (?i:gpu)|[^|\n]*GPU is lost\. +Reboot'
  summary: nvidia-smi cannot reach a GPU
  action: reboot
- pattern: No devices were found
  summary: The driver finds no GPU
  action: reboot
- pattern: "Failed to initialize NVML: Driver/library version mismatch"
  summary: The loaded NVIDIA driver does not match its libraries
  action: reboot
- pattern: "NVIDIA-SMI has failed because it couldn.t communicate|Failed to initialize NVML: Driver Not Loaded"
  summary: The NVIDIA driver is not loaded
  action: fix-config
- pattern: NVIDIA-SMI couldn.t find libnvidia-ml
  summary: The NVIDIA driver's libraries are missing
  action: fix-config
- pattern: 'WARNING: infoROM is corrupted at gpu (?P<gpu>\w{4,8}:\w\w:\w\w)'
  summary: GPU {gpu} has a corrupt InfoROM
  action: repair
