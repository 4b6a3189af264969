---
# All of it is simulated.
gpufleet_profiles:
  lab-gpu:
    sockets: 1
    cores_per_socket: 16
    memory_mb: 4096
    gpus: 4
    gpu_type: h100
    pcie_width: 16
    nvlinks: 18
    fabric_manager: true
    ports: 2
    port_rate_gbps: 400
