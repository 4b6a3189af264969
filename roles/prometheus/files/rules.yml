---
# gpufleet's alerts and recording rules. src/gpufleet/admin/monitoring/rules.py turns this list into
# /etc/prometheus/rules/gpufleet.yml. A site's own rules go into other files of that folder.
#
# An alert has Prometheus's keys `alert`, `expr` and `for`, and these:
#   severity   critical, warning, or none for an alert that is never sent
#   summary    the text of the notification
#   findings   label matchers that choose findings of the health checks
#   trouble    hang, straggler or not-restarted: it chooses the text of TROUBLE
#   names_jobs if true, the summary ends with the jobs that the node's fault has hit, and what became of them
#   source     where the alert's series come from; rules.py lists the values. While that source says nothing, the alert
#              keeps firing, with the value -1. Findings need none, because node:gpufleet_finding keeps them.
#
# These words are placeholders:
#   ALERT_AFTER   prometheus_alert_after
#   IDLE_AFTER    prometheus_idle_gpus_after
#   FINDINGS      the findings that match `findings`: as series in `expr`, and as text with next steps in `summary`
#   JOBS_WAIT     two times prometheus_scrape_interval, and 10 s
#   TROUBLE       in `summary`: what gpufleet-controller says about the job, for the alert's `trouble`
#   FIRING        this alert, if it was firing at the last evaluation
#   IF_EXPECTED   nothing, or if prometheus_expect_health_service is false: "only if a host has run that service"
#   CONTROLLER_HOSTS, FIRST_HOST, STANDBY_HOST   label matchers for the hosts of slurm_controller: all, or one of the two
#
# The series that gpufleet-controller writes are read only from its active host. active_host.py adds that to each query.
#
# Each alert needs an entry in docs/runbook.md, and cases in tests/cluster/alert_cases.yml.

# The hosts whose files of gpufleet-controller do not count: all but the freshest, and that one too after two minutes.
- record: instance:gpufleet_inactive
  expr: >-
    group by (instance) (up{CONTROLLER_HOSTS}) and on () gpufleet_controller_timestamp_seconds
    unless on (instance) topk(1, gpufleet_controller_timestamp_seconds > time() - 120)

# 1 for the active host, and 0 for the one that stands by. A service that has stopped has no role.
- record: node:gpufleet_controller_role
  expr: >-
    max by (node, job, roles) (gpufleet_controller_active and time() - gpufleet_controller_role_timestamp_seconds < 60)

# The labels of an alert about the service. With a standby they name no host, so the alert stays the same in a takeover.
- record: cluster:gpufleet_controller
  expr: group(up{STANDBY_HOST}) or on () group by (node) (up{FIRST_HOST})

- record: cluster:gpufleet_controller_works
  expr: group(gpufleet_controller_ok == 1 and gpufleet_slurm_up == 1)

- record: node:gpufleet_maintenance
  expr: max by (node) (gpufleet_slurm_node_maintenance)

# Nodes in maintenance raise no alert. While Slurm cannot be read, this set does not change.
# A retired node leaves Slurm at once, but Prometheus keeps the last sample of a removed target for 5 minutes.
- record: node:gpufleet_excused
  expr: >-
    max by (node) (
    gpufleet_slurm_node_maintenance == 1 or (node:gpufleet_excused unless on () gpufleet_slurm_up == 1)
    or (last_over_time(node:gpufleet_maintenance[10m]) == 1 unless on (node) gpufleet_slurm_node_maintenance))

# Nodes that power saving has switched off raise no alert either, until they are back or Slurm sets them down.
- record: node:gpufleet_asleep
  expr: >-
    max by (node) (
    gpufleet_slurm_node_power{phase=~"asleep|waking"} or (node:gpufleet_asleep unless on () gpufleet_slurm_up == 1))

- record: node:gpufleet_fresh
  expr: max by (node) (time() - gpufleet_health_checked_timestamp_seconds < gpufleet_health_stale_after_seconds)

# A compute node whose verdict is old or missing is unknown (3), whatever its file still says, or asleep (-1).
- record: node:gpufleet_health_status
  expr: >-
    max by (node, group, switch, profile) (
    ((0 * up{job="node"} - 1) and on (node) node:gpufleet_asleep)
    or on (node) (gpufleet_health_status and on (node) node:gpufleet_fresh)
    or on (node) (0 * up{job="node", roles=~"compute.*"} + 3))

# A node that goes down, or whose file is lost, keeps its findings. Otherwise its alerts would be resolved.
- record: node:gpufleet_finding
  expr: >-
    max by (node, check, status, action, soft, summary) (
    gpufleet_health_finding_info
    or (node:gpufleet_finding and on (node) up{job="node"} unless on (node) gpufleet_health_status))

# A GPU that gives no reading keeps its count, until its node is healthy without it.
- record: gpu:gpufleet_uncorrectable_errors
  expr: >-
    max by (node, gpu, address) (
    gpufleet_gpu_uncorrectable_errors
    or (gpu:gpufleet_uncorrectable_errors and on (node) up{job="node"}
    unless on (node, address) gpufleet_gpu_uncorrectable_errors unless on (node) gpufleet_health_status < 2))

# Slurm numbers GPUs by their device files, and nvidia-smi by their addresses.
- record: gpu:gpufleet_job_id
  expr: >-
    max by (node, gpu, user) (
    gpufleet_slurm_gpu_job_id * on (node, minor) group_left (gpu) topk by (node, minor) (1, gpufleet_gpu_info))

# Alertmanager does not send an alert again when only its text changes. So on a node that has had a GPU job, an alert
# with names_jobs and no `for` waits a moment, until gpufleet-controller has said which jobs were hit.
- record: node:gpufleet_awaits_jobs
  expr: >-
    group by (node) (node:gpufleet_finding{status="fail"} unless on (node, check) node:gpufleet_finding offset JOBS_WAIT)
    and on (node) last_over_time(gpufleet_slurm_gpu_job_id[JOBS_WAIT]) unless on (node) gpufleet_job_hit_info

- alert: NodeInMaintenance
  expr: node:gpufleet_excused
  severity: none
  summary: "{{ $labels.node }} is in maintenance, and raises no alert"

- alert: NodeDown
  expr: max by (node, group, switch) (up{job="node"}) == 0
  for: ALERT_AFTER
  names_jobs: true
  severity: critical
  summary: >-
    {{ $labels.node }} does not answer (next: check power and network){{
    range printf `node:gpufleet_controller_role{STANDBY_HOST} and on () up{FIRST_HOST,node=%q}` $labels.node | query
    }}. Its standby {{ .Labels.node }} has {{ if .Value }}taken over{{ else }}not taken over yet{{ end }}{{ end }}

- alert: NodeFailedToWake
  expr: max by (node, problem) (gpufleet_slurm_node_power{phase="wake-failed"})
  source: slurm
  severity: critical
  summary: >-
    {{ $labels.node }} did not wake in time{{ with $labels.problem }}: {{ . }}{{ end }} (next: gpufleet switch state)

# Slurm thinks that the node is off, and a job that gets it would wait for a BMC that does not work.
- alert: NodeFailedToSleep
  expr: max by (node, problem) (gpufleet_slurm_node_power{phase="left-on", problem!=""})
  source: slurm
  for: ALERT_AFTER
  severity: warning
  summary: "{{ $labels.node }} is {{ $labels.problem }} (next: gpufleet switch state)"

- alert: NodeTakenOutBySlurm
  expr: >-
    max by (node) (gpufleet_slurm_node_taken_out == 1) unless on (node) gpufleet_slurm_node_power{phase="wake-failed"}
  source: slurm
  for: ALERT_AFTER
  names_jobs: true
  severity: critical
  summary: >-
    Slurm has taken {{ $labels.node }} out of service{{
    range printf `gpufleet_slurm_node_info{node=%q,reason!=""}` $labels.node | query }}: {{ .Labels.reason }}{{ end }}
    (next: gpufleet status {{ $labels.node }})

- alert: HealthFailed
  findings: >-
    status="fail",check!~"gpu-count|thermal|power-brake|slowdown|ports|roce-address|link-flap|disks|mounts|clock|services|site"
  expr: >-
    max by (node) (
    (FINDINGS and on (node, check) (node:gpufleet_finding{soft="false"} or node:gpufleet_finding offset ALERT_AFTER))
    unless on (node, check, action) (
    node:gpufleet_finding{check="ecc", action="reset-gpu"} and on (node) gpu:gpufleet_uncorrectable_errors > 0))
  names_jobs: true
  severity: critical
  summary: "{{ $labels.node }}: FINDINGS"

# These often have one cause for many nodes, such as a file server.
- alert: HostCheckFailed
  findings: status="fail",check=~"mounts|clock|services|site"
  expr: max by (node) (FINDINGS)
  for: ALERT_AFTER
  names_jobs: true
  severity: critical
  summary: "{{ $labels.node }}: FINDINGS"

- alert: HealthUnknown
  findings: status="unknown"
  expr: max by (node) (FINDINGS) and on (node) node:gpufleet_fresh
  source: agent
  for: ALERT_AFTER
  severity: warning
  summary: "{{ $labels.node }}: health is unknown: FINDINGS"

- alert: VerdictStale
  expr: max by (node) (up{job="node", roles=~"compute.*"} == 1) unless on (node) node:gpufleet_fresh IF_EXPECTED
  source: node
  for: ALERT_AFTER
  severity: warning
  summary: "{{ $labels.node }} has no recent health verdict (next: systemctl status gpufleet-agent)"

- alert: GpuMissing
  findings: status="fail",check="gpu-count"
  expr: max by (node) (FINDINGS)
  names_jobs: true
  severity: critical
  summary: "{{ $labels.node }}: FINDINGS"

# This uses the count, because its increase would miss an error that is already there at the first sample.
- alert: GpuDoubleBitError
  expr: gpu:gpufleet_uncorrectable_errors > 0
  names_jobs: true
  severity: critical
  summary: >-
    {{ $labels.node }}: GPU {{ $labels.gpu }} ({{ $labels.address }}) has had an uncorrectable ECC error
    (next: reset-gpu)

- alert: GpuBraked
  findings: status="fail",check=~"thermal|power-brake|slowdown"
  expr: max by (node) (FINDINGS)
  for: ALERT_AFTER
  names_jobs: true
  severity: warning
  summary: "{{ $labels.node }}: FINDINGS"

- alert: LinkDown
  findings: status="fail",check=~"ports|roce-address"
  expr: max by (node) (FINDINGS)
  for: ALERT_AFTER
  names_jobs: true
  severity: critical
  summary: "{{ $labels.node }}: FINDINGS"

- alert: LinkFlapping
  findings: status="fail",check="link-flap"
  expr: max by (node) (FINDINGS)
  names_jobs: true
  severity: warning
  summary: "{{ $labels.node }}: FINDINGS"

- alert: LinkDegraded
  findings: status="warn",check=~"port-errors|counter-full|port-lost|link-flap"
  expr: max by (node) (FINDINGS)
  for: ALERT_AFTER
  severity: warning
  summary: "{{ $labels.node }}: FINDINGS"

# These three often have one cause for many nodes, such as a switch or an update.
- alert: RoceCongested
  findings: status="warn",check=~"roce-loss|roce-pause"
  expr: max by (node) (FINDINGS)
  for: ALERT_AFTER
  severity: warning
  summary: "{{ $labels.node }}: FINDINGS"

- alert: RoceMisconfigured
  findings: status="warn",check=~"roce-address|roce-config"
  expr: max by (node) (FINDINGS)
  for: ALERT_AFTER
  severity: warning
  summary: "{{ $labels.node }}: FINDINGS"

- alert: GpuDirectUnavailable
  findings: status="warn",check="gpudirect"
  expr: max by (node) (FINDINGS)
  for: ALERT_AFTER
  severity: warning
  summary: "{{ $labels.node }}: FINDINGS"

# A file system that many nodes mount is one disk, so it loses the node's name.
- record: disk:gpufleet_free_ratio
  expr: >-
    min by (node, mountpoint) (
    (node_filesystem_avail_bytes{fstype!~"nfs.*|lustre|gpfs|beegfs|ceph|wekafs|cifs|fuse.*|ramfs"}
    / (node_filesystem_size_bytes > 0)) unless node_filesystem_readonly == 1)
    or min by (mountpoint) (
    node_filesystem_avail_bytes{fstype=~"nfs.*|lustre|gpfs|beegfs|ceph|wekafs|cifs"}
    / (node_filesystem_size_bytes > 0))

# The hosts that mount a shared file system, or did when they last answered.
- record: node:gpufleet_shared_mount
  expr: >-
    group by (node, mountpoint) (
    node_filesystem_size_bytes{fstype=~"nfs.*|lustre|gpfs|beegfs|ceph|wekafs|cifs"}
    or node_filesystem_device_error{fstype=~"nfs.*|lustre|gpfs|beegfs|ceph|wekafs|cifs"} == 1
    or (node:gpufleet_shared_mount and on (node) up{job="node"} == 0 unless on (node) node:gpufleet_asleep))

# It goes on firing while the disk cannot be read, and afterwards until there are enough samples for a trend.
- alert: DiskFilling
  expr: >-
    disk:gpufleet_free_ratio < 0.05
    or (disk:gpufleet_free_ratio < 0.2 and predict_linear(disk:gpufleet_free_ratio[1h], 4 * 3600) < 0)
    or (FIRING and (count by (mountpoint) (node:gpufleet_shared_mount) unless disk:gpufleet_free_ratio))
    or (FIRING and on (node, mountpoint) node_filesystem_device_error == 1)
    or (FIRING and (disk:gpufleet_free_ratio < 0.2 unless disk:gpufleet_free_ratio offset 5m))
  source: node
  for: ALERT_AFTER
  severity: warning
  summary: >-
    {{ or $labels.node "shared storage" }}: {{ $labels.mountpoint }}
    {{ if lt $value 0.0 }}was filling when last seen{{ else }}has {{ $value | humanizePercentage }} left{{ end }}
    (next: free some space)

# The health check also knows inodes and the site's own limits.
- alert: DiskCheckFailed
  findings: status="fail",check="disks"
  expr: max by (node) (FINDINGS)
  for: ALERT_AFTER
  severity: warning
  summary: "{{ $labels.node }}: FINDINGS"

# If no host answers, NodeDown tells of it. A standby gets three more minutes, because Slurm takes over only after two.
- alert: ControllerDown
  expr: >-
    (cluster:gpufleet_controller and on () up{CONTROLLER_HOSTS} == 1
    unless on () (last_over_time(cluster:gpufleet_controller_works[3m]) and on () up{STANDBY_HOST})
    or FIRING) unless on () cluster:gpufleet_controller_works IF_EXPECTED
  for: ALERT_AFTER
  severity: critical
  summary: >-
    {{ or $labels.node "On both controllers" }}: slurmctld or gpufleet-controller does not work (next: gpufleet status)

# While the first host does not answer, NodeDown tells of the takeover. This ends only when that host is active again.
- alert: ControllerOnStandby
  expr: >-
    (group by (node) (up{FIRST_HOST} == 1) and on () node:gpufleet_controller_role{STANDBY_HOST} == 1
    or FIRING and on () up{STANDBY_HOST}) unless on () node:gpufleet_controller_role{FIRST_HOST} == 1
  for: ALERT_AFTER
  severity: warning
  summary: >-
    The cluster runs on its standby, and not on {{ $labels.node }}
    (next: systemctl status slurmctld gpufleet-controller on {{ $labels.node }})

- alert: StandbyNotReady
  expr: group by (node) (up{STANDBY_HOST} == 1) unless on (node) node:gpufleet_controller_role IF_EXPECTED
  source: node
  for: ALERT_AFTER
  severity: warning
  summary: >-
    The standby {{ $labels.node }} is not ready to take over (next: systemctl status slurmctld gpufleet-controller there)

- alert: DrainCapReached
  expr: max(gpufleet_drain_cap_reached) == 1
  source: controller
  severity: critical
  summary: "The drain cap keeps a faulty node in service (next: gpufleet status)"

- alert: NodeNeedsPerson
  expr: max by (node) (gpufleet_node_needs_person) and on () gpufleet_repair_enabled == 1
  source: controller
  severity: warning
  summary: >-
    {{ $labels.node }} is held, and needs a person{{
    range printf `gpufleet_node_needs_person{node=%q}` $labels.node | query }}: {{ .Labels.why }}{{ end }}
    (next: gpufleet status {{ $labels.node }})

- alert: BackupFailed
  expr: max by (node) (gpufleet_backup_failed) == 1
  source: backup
  severity: warning
  summary: "{{ $labels.node }}: the last backup failed (next: journalctl -u gpufleet-backup)"

- alert: BackupTooOld
  expr: max by (node) (time() - gpufleet_backup_last_success_timestamp_seconds > gpufleet_backup_max_age_seconds)
  source: backup
  severity: warning
  summary: "{{ $labels.node }} has no recent backup (next: gpufleet backup)"

# slurmdbd runs on the first host. While that does not answer, NodeDown tells of the cause.
- alert: HoursNotRecorded
  expr: >-
    (cluster:gpufleet_controller and on () gpufleet_history_up == 0 and on () up{FIRST_HOST} == 1 or FIRING)
    unless on () gpufleet_history_up == 1
  for: 10m
  severity: warning
  summary: "{{ with $labels.node }}{{ . }}: the{{ else }}The{{ end }} GPU-hours are not being recorded (next: gpufleet summary)"

- alert: BenchmarkRegression
  expr: >-
    max by (node, peer, verdict) (
    gpufleet_benchmark_node_verdict{verdict=~"bad|suspect"} == 1 or gpufleet_benchmark_link_fault == 1)
  source: benchmark
  severity: warning
  summary: >-
    The benchmark rates {{ if $labels.peer }}the link between {{ $labels.peer }} and {{ end }}{{ $labels.node }}
    as {{ $labels.verdict }} (next: read its report)

- record: gpu:gpufleet_idle_job_id
  expr: >-
    gpu:gpufleet_job_id and on (node, gpu) max_over_time(gpufleet_gpu_utilization_ratio[IDLE_AFTER]) < 0.02
    and on (node) node:gpufleet_fresh unless on (node) node:gpufleet_excused

# The job must have had the GPU all that time. Once the alert fires, missing samples do not resolve it:
# those of the node, the file with the jobs, or one job's, which a service that has just started must first look up.
- alert: GpusAllocatedButIdle
  expr: >-
    count_values by (user) ("job_id", gpu:gpufleet_idle_job_id == gpu:gpufleet_job_id offset IDLE_AFTER)
    or (count_values by (user) ("job_id", gpu:gpufleet_idle_job_id) and FIRING)
    or (FIRING and count_values by (user) ("job_id", gpufleet_slurm_gpu_job_id unless on (node) node:gpufleet_fresh))
    or (FIRING and on () gpufleet_slurm_node_gpus_allocated > 0 unless on () gpufleet_slurm_gpu_job_id)
    or (FIRING and on (job_id) last_over_time(gpufleet_slurm_job_gpus[5m]) unless on (job_id) gpufleet_slurm_job_gpus)
  source: slurm
  severity: warning
  summary: >-
    Job {{ $labels.job_id }} of {{ $labels.user }} leaves {{ if lt $value 0.0 }}some{{ else }}{{ $value }}{{ end }} of its
    GPUs idle (next: ask {{ $labels.user }})

# These three have no label `node`, so that neither maintenance nor NodeDown hides them.
- alert: JobHung
  trouble: hang
  expr: max by (job_id, user) (gpufleet_job_trouble_info{trouble="hang"})
  source: job-events
  severity: warning
  summary: "Job {{ $labels.job_id }} of {{ $labels.user }}TROUBLE (next: gpufleet job {{ $labels.job_id }})"

- alert: JobHasStraggler
  trouble: straggler
  expr: max by (job_id, user) (gpufleet_job_trouble_info{trouble="straggler"})
  source: job-events
  for: ALERT_AFTER
  severity: warning
  summary: "Job {{ $labels.job_id }} of {{ $labels.user }}TROUBLE (next: gpufleet job {{ $labels.job_id }})"

- alert: JobNotRestarted
  trouble: not-restarted
  expr: max by (job_id, user) (gpufleet_job_trouble_info{trouble="not-restarted"})
  source: job-events
  severity: warning
  summary: "Job {{ $labels.job_id }} of {{ $labels.user }}TROUBLE (next: gpufleet job {{ $labels.job_id }})"

# A sample from before the last reload begins no alert, because it may be the last of an exporter that was turned off.
# infiniband_exporter still answers when it cannot discover the fabric.
- alert: MetricsMissing
  expr: >-
    max by (node, job) ((up{job!="node"} == 0 unless (
    timestamp(up{job!="node"}) < scalar(max(prometheus_config_last_reload_success_timestamp_seconds))
    unless on (node, job) FIRING))
    or node_textfile_scrape_error == 1
    or infiniband_exporter_collect_errors{job="infiniband_exporter", collector="ibnetdiscover"} > 0
    or infiniband_exporter_collect_timeouts{job="infiniband_exporter", collector="ibnetdiscover"} > 0)
    unless on (node) up{job="node"} == 0
  source: node
  for: ALERT_AFTER
  severity: warning
  summary: >-
    {{ or $labels.node "The monitoring host" }}: metrics of {{ $labels.job }} cannot be read
    (next: see the exporter's log)

# A reload is only a signal, so only this alert reports its failure. A failing receiver is reported to the others.
- alert: AlertingBroken
  expr: >-
    count by (job) (
    prometheus_config_last_reload_successful == 0 or alertmanager_config_last_reload_successful == 0
    or increase(prometheus_rule_evaluation_failures_total[15m]) > 0
    or increase(alertmanager_notifications_failed_total[15m]) > 0)
  source: server
  for: ALERT_AFTER
  severity: warning
  summary: "{{ $labels.job }} fails to load, evaluate or send alerts (next: read its log)"

# This alert is left out if the inventory sets prometheus_retention_size, because the admin then chose the limit.
- alert: HistoryNearlyFull
  expr: >-
    count by (job) (prometheus_tsdb_storage_blocks_bytes + prometheus_tsdb_wal_storage_size_bytes
    > 0.8 * (prometheus_tsdb_retention_limit_bytes > 0))
  source: server
  severity: warning
  summary: "Prometheus is close to the size limit at which it deletes old samples (next: set prometheus_retention_size)"
