---
base_users:
  - { name: user1, uid: 2001 }
  - { name: user2, uid: 2002 }
base_time_servers: [ctl]

gpufleet_profiles:
  vm-cpu: { sockets: 1, cores_per_socket: 2, memory_mb: 1950 }
  # The GPUs are simulated. The port is the kernel's soft-RoCE.
  vm-gpu: { sockets: 1, cores_per_socket: 2, memory_mb: 1950, gpus: 4, gpu_type: h100, ports: 1, link_layer: Ethernet }

slurm_cluster_name: vm
slurm_database_buffer_pool_mb: 128
# ctl is in it too, because a partition's last node is never drained.
slurm_partitions:
  all: { groups: [compute], default: true }
slurm_settings:
  MessageTimeout: 60 # an emulated processor is slow

health_service_drain: true
health_skip: [gpudirect] # the simulated GPUs have no driver in the real kernel
