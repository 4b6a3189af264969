---
# What a node should have. A host names its profile in `gpufleet_profile`.
# A site adds profiles, or overrides single keys of these, in `gpufleet_profiles`.
# A profile may also hold a node's measured watts and switching times: see docs/power-replay.md.
# If you limit your GPUs' power, put the limit in `gpu_power_limit_w`. Then only a lower limit warns.
h100x8:
  sockets: 2
  cores_per_socket: 56
  threads_per_core: 2
  memory_mb: 2063000 # MemTotal, as `free -m` prints it
  gpus: 8
  gpu_type: h100 # as in --gres=gpu:h100:1
  pcie_width: 16
  nvlinks: 18 # per GPU
  fabric_manager: true
  ports: 8 # InfiniBand or RoCE ports in use
  port_rate_gbps: 400

a100x8:
  sockets: 2
  cores_per_socket: 64
  threads_per_core: 2
  memory_mb: 1031000
  gpus: 8
  gpu_type: a100
  pcie_width: 16
  nvlinks: 12
  fabric_manager: true
  ports: 8
  port_rate_gbps: 200

cpu:
  sockets: 2
  cores_per_socket: 32
  threads_per_core: 2
  memory_mb: 515000
