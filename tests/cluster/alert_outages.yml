---
# A cluster with every fault at once: each series under its exporter, and under the file or the part that it comes from.
# The tests silence one at a time. A value is a number, or `now`. On ctl, the tests add the labels of the host.
ctl:
  host:
    up: 1
    node_filesystem_avail_bytes{mountpoint="/backups",fstype="nfs4"}: 1
    node_filesystem_size_bytes{mountpoint="/backups",fstype="nfs4"}: 100
  backup.prom:
    gpufleet_backup_failed: 1
    gpufleet_backup_last_success_timestamp_seconds: 0
    gpufleet_backup_max_age_seconds: 60
  benchmark.prom:
    gpufleet_benchmark_status: 2
    gpufleet_benchmark_node_verdict{node="a2",verdict="bad"}: 1
    gpufleet_benchmark_link_fault{node="a1",peer="a2",verdict="slow"}: 1
  controller.prom:
    gpufleet_controller_timestamp_seconds: now
    gpufleet_controller_ok: 0
    gpufleet_drain_cap_reached: 1
    gpufleet_repair_enabled: 1
    gpufleet_node_needs_person{node="a2",why="it does not wake"}: 1
  summary.prom:
    gpufleet_history_up: 0
    gpufleet_week_gpu_hours{part="working"}: 100
    gpufleet_week_incidents: 3
  slurm.prom:
    gpufleet_slurm_up: 1
    gpufleet_slurm_jobs{partition="gpu",state="running"}: 1
    gpufleet_slurm_node_info{node="a2",state="drained",reason="Kill task failed"}: 1
    gpufleet_slurm_node_usable{node="a1"}: 1
    gpufleet_slurm_node_gpus{node="a1"}: 8
    gpufleet_slurm_node_gpus_allocated{node="a1"}: 1
    gpufleet_slurm_node_maintenance{node="resting"}: 1
    gpufleet_slurm_node_taken_out{node="a2"}: 1
    gpufleet_slurm_node_power{node="a3",phase="wake-failed"}: 1
    gpufleet_slurm_node_power{node="a4",phase="left-on",problem="not switched off"}: 1
  slurm-jobs.prom:
    gpufleet_slurm_gpu_job_id{node="a1",minor="0",user="ada"}: 7
    gpufleet_slurm_job_gpus{job_id="7",user="ada"}: 1
  job-events.prom:
    gpufleet_job_events_last_day{event="hang"}: 1
    gpufleet_job_hit_info{node="a1",job_id="7",user="ada",outcome="runs again"}: 1
    gpufleet_job_trouble_info{trouble="hang",job_id="7",user="ada"}: 1
    gpufleet_job_trouble_info{trouble="straggler",job_id="7",user="ada"}: 1
    gpufleet_job_trouble_info{trouble="not-restarted",job_id="7",user="ada"}: 1

a1:
  host:
    up{job="node",node="a1",roles="compute"}: 1
    up{job="dcgm_exporter",node="a1"}: 0
    up{job="pcm_exporter",node="a1"}: 0
    node_filesystem_avail_bytes{node="a1",mountpoint="/",fstype="xfs"}: 1
    node_filesystem_size_bytes{node="a1",mountpoint="/",fstype="xfs"}: 100
  health.prom:
    gpufleet_health_status{node="a1"}: 2
    gpufleet_health_checked_timestamp_seconds{node="a1"}: now
    gpufleet_health_stale_after_seconds{node="a1"}: 300
    gpufleet_health_finding_info{node="a1",check="xid",status="fail",soft="false"}: 1
    gpufleet_health_finding_info{node="a1",check="mounts",status="fail"}: 1
    gpufleet_health_finding_info{node="a1",check="gpus",status="unknown"}: 1
    gpufleet_health_finding_info{node="a1",check="gpu-count",status="fail"}: 1
    gpufleet_health_finding_info{node="a1",check="thermal",status="fail"}: 1
    gpufleet_health_finding_info{node="a1",check="ports",status="fail"}: 1
    gpufleet_health_finding_info{node="a1",check="link-flap",status="fail"}: 1
    gpufleet_health_finding_info{node="a1",check="counter-full",status="warn"}: 1
    gpufleet_health_finding_info{node="a1",check="roce-loss",status="warn"}: 1
    gpufleet_health_finding_info{node="a1",check="roce-config",status="warn"}: 1
    gpufleet_health_finding_info{node="a1",check="gpudirect",status="warn"}: 1
    gpufleet_health_finding_info{node="a1",check="disks",status="fail"}: 1
    gpufleet_gpu_uncorrectable_errors{node="a1",gpu="0"}: 1
    gpufleet_gpu_info{node="a1",gpu="0",minor="0"}: 1
    gpufleet_gpu_utilization_ratio{node="a1",gpu="0"}: 0

a2:
  host:
    up{job="node",node="a2",roles="compute"}: 1
    node_textfile_scrape_error{job="node",node="a2"}: 1

infiniband_exporter:
  host:
    up{job="infiniband_exporter",node="a2"}: 1
    infiniband_exporter_collect_errors{job="infiniband_exporter",node="a2",collector="ibnetdiscover"}: 1

dead:
  host:
    up{job="node",node="dead",roles="compute"}: 0

prometheus:
  host:
    up{job="prometheus"}: 1
    prometheus_tsdb_storage_blocks_bytes{job="prometheus"}: 90
    prometheus_tsdb_wal_storage_size_bytes{job="prometheus"}: 1
    prometheus_tsdb_retention_limit_bytes{job="prometheus"}: 100

alertmanager:
  host:
    up{job="alertmanager"}: 1
    alertmanager_config_last_reload_successful{job="alertmanager"}: 0
