---
argument_specs:
  main:
    short_description: Run gpufleet-agent, which checks each compute node, and gpufleet-controller, which drains and resumes
    description: It needs munge, the roles command and health, and scontrol on the controller. See docs/draining.md.
    options:
      health_service_drain:
        description: Drain and resume nodes. When false, gpufleet only says what it would do.
        type: bool
        default: false
      health_service_cap:
        description: The most nodes of one partition that gpufleet keeps drained, as a percentage (10%) or a number (4).
        type: raw
        default: 10%
      health_service_interval_s:
        description: The pause between two runs of the checks. The kernel log is followed all the time.
        type: int
        default: 60
      health_service_stale_after_s:
        description: A node that has been silent for this long is unknown. At least two intervals.
        type: int
        default: 300
      health_service_soft_repeats:
        description: How many runs in a row must find a soft fault before it drains the node.
        type: int
        default: 3
      health_service_passes_to_resume:
        description: How many runs in a row a node must pass before it is resumed.
        type: int
        default: 3
      health_service_hold_after_drains:
        description: A node that is drained this often within the window is held until an admin releases it.
        type: int
        default: 3
      health_service_hold_window_days:
        description: How long a drain counts against a node.
        type: int
        default: 30
      health_service_restart_jobs:
        description: Restart a job that asks for it, after a hard fault or a hang. When false, gpufleet only says what it would do.
        type: bool
        default: false
      health_service_restarts_per_job:
        description: How often one job may be restarted within a day.
        type: int
        default: 5
      health_service_restarts_per_hour:
        description: How many restarts the whole cluster may have within an hour.
        type: int
        default: 20
      health_service_restart_keep_nodes_s:
        description: For how many seconds a restarted job's good nodes are reserved for it.
        type: int
        default: 120
      health_service_restart_keep_place_s:
        description: For how many seconds a restarted job stays at the front of the queue.
        type: int
        default: 1800
      health_service_controller:
        description: The name or address by which nodes reach the first host of slurm_controller. By default, its name.
        type: str
      health_service_standby:
        description: The same for the second host of slurm_controller, if there is one.
        type: str
      health_service_port:
        description: gpufleet-controller's TCP port. If unset, a cluster keeps the port that it has, and a new one gets 6750.
        type: int
      health_service_node_name:
        description: The node's name in Slurm. By default, slurm_node_name, or else its name in the inventory.
        type: str
      health_service_environment:
        description: The services' environment, such as PATH and SLURM_CONF for a Slurm that is installed elsewhere.
        type: dict
        default: {}
      health_service_state_dir:
        description: The local folder for the job history. If you change it, gpufleet-controller's state and audit log
          are there too, and not in gpufleet_state_root.
        type: path
        default: /var/lib/gpufleet/controller
      health_service_metrics_dir:
        description: The folder that node_exporter's textfile collector reads.
        type: path
        default: /var/lib/gpufleet/metrics
      health_service_repair:
        description: Reset, reboot and test drained nodes. It needs health_service_drain. When false, gpufleet only says what it would do.
        type: bool
        default: false
      health_service_repair_attempts:
        description: The most resets, reboots and power cycles of one node in health_service_hold_window_days. Then it is held.
        type: int
        default: 5
      health_service_repairs_at_once:
        description: The most nodes that are reset, rebooted or power-cycled at the same time.
        type: int
        default: 4
      health_service_repair_deadline_s:
        description: How long a step of a repair, such as a reboot, may take, and how long a load test may take to start.
        type: int
        default: 1200
      health_service_accept_new_nodes:
        description: Keep new and replaced nodes drained until they have passed a load test.
        type: bool
        default: false
