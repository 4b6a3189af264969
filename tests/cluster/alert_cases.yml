---
# Cases for `promtool test rules`: a sample a minute, prometheus_alert_after 3m and prometheus_idle_gpus_after 10m.
# `fires` maps minutes to the alerts that must fire then, and `quiet` lists the minutes at which none may.
NodeDown:
  - series:
      up{job="node",node="a1"}: 0x4
      gpufleet_job_hit_info{node="a1",job_id="7",user="ada",outcome="runs again"}: 1x4
    fires:
      3:
        - labels: { node: a1, severity: critical }
          summary: "a1 does not answer (next: check power and network). It hit job 7 of ada (runs again)"
  - series:
      up{job="node",node="a1",group="a",switch="leaf1"}: 1 1 0x6 1
      up{job="node",node="a2"}: 1 0 0 1x8
    quiet: [1, 4, 9]
    fires:
      5:
        - labels: { node: a1, group: a, switch: leaf1, severity: critical }
          summary: "a1 does not answer (next: check power and network)"
  - series: &maintenance
      up{job="node",node="a1"}: 0x10
      gpufleet_slurm_node_maintenance{node="a1"}: 1 1 stale _x5 0 0 0
      gpufleet_slurm_up: 1 1 0x5 1 1 1
    quiet: [1, 7]
  # Both leave Slurm in maintenance. The retired one's target goes without a word, and the other's stays.
  - series:
      up{job="node",node="retired"}: 0x3
      up{job="node",node="a1"}: 0x20
      gpufleet_slurm_node_maintenance{node="retired"}: 1 1 stale
      gpufleet_slurm_node_maintenance{node="a1"}: 1 1 stale
      gpufleet_slurm_up: 1x20
    quiet: [1, 6, 7, 10]
    fires:
      16: [{ labels: { node: a1, severity: critical }, summary: "a1 does not answer (next: check power and network)" }]
  # It sleeps, also while Slurm cannot be read, and wakes. Only after that does its silence count.
  - series: &sleeping
      up{job="node",node="a1"}: 0x14
      gpufleet_slurm_node_power{node="a1",phase="asleep"}: 1 1 stale _x3 1 stale
      gpufleet_slurm_node_power{node="a1",phase="waking"}: _x7 1 1 1 stale
      gpufleet_slurm_node_power{node="a1",phase="wake-failed"}: _x10 1 1 1 1 stale
      gpufleet_slurm_up: 1 1 0x3 1x8
    quiet: [1, 5, 9, 12]
    fires:
      13: [{ labels: { node: a1, severity: critical }, summary: "a1 does not answer (next: check power and network)" }]
  - series: &first_host_dead
      up{job="node",node="ctl",roles="slurm_controller"}: 0x15
      up{job="node",node="a1",roles="compute"}: 0x15
      up{job="node",node="ctl2",roles="slurm_controller,standby"}: 1x15
      gpufleet_controller_active{job="node",node="ctl2",roles="slurm_controller,standby"}: 0x3 1x11
      gpufleet_controller_role_timestamp_seconds{job="node",node="ctl2",roles="slurm_controller,standby"}: 0+60x15
      gpufleet_history_up{node="ctl2"}: 0x15
    fires:
      3:
        - &a1_down { labels: { node: a1, severity: critical }, summary: "a1 does not answer (next: check power and network)" }
        - labels: { node: ctl, severity: critical }
          summary: "ctl does not answer (next: check power and network). Its standby ctl2 has not taken over yet"
      4:
        - *a1_down
        - labels: { node: ctl, severity: critical }
          summary: "ctl does not answer (next: check power and network). Its standby ctl2 has taken over"

NodeFailedToWake:
  - series: *sleeping
    quiet: [1, 9, 14]
    fires:
      10: [{ labels: { node: a1, severity: critical }, summary: "a1 did not wake in time (next: gpufleet switch state)" }]
  - series:
      gpufleet_slurm_node_power{node="a1",phase="wake-failed",problem="no BMC"}: 1 1
    fires:
      1:
        - labels: { node: a1, problem: no BMC, severity: critical }
          summary: "a1 did not wake in time: no BMC (next: gpufleet switch state)"

NodeFailedToSleep:
  - series:
      gpufleet_slurm_node_power{node="a1",phase="left-on",problem="not switched off"}: 1x5
      gpufleet_slurm_node_power{node="drained",phase="left-on"}: 1x5
    quiet: [2]
    fires:
      3:
        - labels: { node: a1, problem: not switched off, severity: warning }
          summary: "a1 is not switched off (next: gpufleet switch state)"

NodeInMaintenance:
  - series: *sleeping
    quiet: [1]
  - series: *maintenance
    quiet: [8]
    fires:
      7: [{ labels: { node: a1, severity: none }, summary: "a1 is in maintenance, and raises no alert" }]

NodeTakenOutBySlurm:
  - series:
      gpufleet_slurm_node_taken_out{node="a1"}: 1x4 0
      gpufleet_slurm_node_info{node="a1",state="drained",reason="Kill task failed"}: 1x4
      gpufleet_slurm_node_taken_out{node="by-hand"}: 0x5
      gpufleet_slurm_node_info{node="by-hand",state="drained",reason="new disks"}: 1x5
      gpufleet_slurm_node_taken_out{node="did-not-wake"}: 1x5
      gpufleet_slurm_node_power{node="did-not-wake",phase="wake-failed"}: 1x5
      gpufleet_slurm_up: 1x5
    quiet: [2, 5]
    fires:
      3:
        - labels: { node: a1, severity: critical }
          summary: "Slurm has taken a1 out of service: Kill task failed (next: gpufleet status a1)"

HealthFailed:
  # The alert waits until the jobs are known, and names them. On a3, the fault has hit no job.
  - series:
      gpufleet_health_finding_info{node="a1",check="xid",status="fail",action="reboot",soft="false",summary="Xid 79"}: _ 1x4
      gpufleet_health_finding_info{node="a3",check="xid",status="fail",action="reboot",soft="false",summary="Xid 79"}: _ 1x4
      gpufleet_slurm_gpu_job_id{node="a1",minor="0",user="ada"}: 7 7 stale
      gpufleet_slurm_gpu_job_id{node="a3",minor="0",user="cy"}: 9x5
      gpufleet_job_hit_info{node="a1",job_id="7",user="ada",outcome="is being restarted"}: _ _ 1 stale
      gpufleet_job_hit_info{node="a1",job_id="7",user="ada",outcome="runs again"}: _ _ _ 1 1
      gpufleet_job_hit_info{node="a1",job_id="8_2",user="bob",outcome="not restarted"}: _ _ 1 1 1
      gpufleet_job_hit_info{node="a2",job_id="6",user="eve",outcome="not restarted"}: 1x5
    quiet: [1]
    fires:
      2:
        - labels: { node: a1, severity: critical }
          summary: "a1: Xid 79 (next: reboot). It hit job 7 of ada (is being restarted), job 8_2 of bob (not restarted)"
        - &no_job { labels: { node: a3, severity: critical }, summary: "a3: Xid 79 (next: reboot)" }
      3:
        - labels: { node: a1, severity: critical }
          summary: "a1: Xid 79 (next: reboot). It hit job 7 of ada (runs again), job 8_2 of bob (not restarted)"
        - *no_job
  # A second fault does not interrupt an alert that fires, and a known hit needs no wait.
  - series:
      gpufleet_health_finding_info{node="a1",check="xid",status="fail",action="reboot",soft="false",summary="Xid 79"}: 1x4
      gpufleet_health_finding_info{node="a1",check="gpu-count",status="fail",action="reboot",soft="false"}: _ _ 1 1
      gpufleet_slurm_gpu_job_id{node="a1",minor="0",user="ada"}: 7x4
      gpufleet_health_finding_info{node="a2",check="xid",status="fail",action="reboot",soft="false",summary="Xid 79"}: _ _ 1
      gpufleet_slurm_gpu_job_id{node="a2",minor="0",user="bob"}: 8x4
      gpufleet_job_hit_info{node="a2",job_id="8",user="bob",outcome="not restarted"}: _ _ 1
    fires:
      2:
        - { labels: { node: a1, severity: critical }, summary: "a1: Xid 79 (next: reboot)" }
        - labels: { node: a2, severity: critical }
          summary: "a2: Xid 79 (next: reboot). It hit job 8 of bob (not restarted)"
  # It outlasts the node's reboot, and ends when the node is back without the fault.
  - series:
      up{job="node",node="a1"}: 1 1 1 0x7 1
      gpufleet_health_status{node="a1"}: 0 2 2 stale _x7 0
      gpufleet_health_finding_info{node="a1",check="xid",status="fail",action="reboot",soft="false",summary="Xid 79"}: _ 1 1 stale
      gpufleet_health_finding_info{node="a2",check="xid",status="warn",action="fix-job",soft="false",summary="Xid 13"}: 1x12
    quiet: [0, 11]
    fires:
      1: &xid [{ labels: { node: a1, severity: critical }, summary: "a1: Xid 79 (next: reboot)" }]
      10: *xid
  # A soft fault must last, though its words may change.
  - series:
      gpufleet_health_finding_info{node="a1",check="pcie-width",status="fail",action="none",soft="true",summary="x8"}: 1 1 stale
      gpufleet_health_finding_info{node="a1",check="pcie-width",status="fail",action="none",soft="true",summary="x4"}: _ _ 1 1
    quiet: [0, 2]
    fires:
      3: [{ labels: { node: a1, severity: critical }, summary: "a1: x4" }]
  # GpuDoubleBitError tells of this one.
  - series:
      gpufleet_health_finding_info{node="a1",check="ecc",status="fail",action="reset-gpu",soft="false",summary="ECC"}: 1x5
      gpufleet_gpu_uncorrectable_errors{node="a1",gpu="2",address="0000:5d:00"}: 1x5
    quiet: [4]
  # HostCheckFailed tells of this one, so that a GPU's fault on top of it is still news.
  - series: &unmounted
      gpufleet_health_finding_info{node="a1",check="mounts",status="fail",action="fix-config",soft="true",summary="no /home"}: 1x5
    quiet: [4]
  # LinkDown tells of this one.
  - series: &address_lost
      gpufleet_health_finding_info{node="a1",check="roce-address",status="fail",action="fix-config",summary="lost"}: 1x5
    quiet: [4]

HostCheckFailed:
  - series: *unmounted
    quiet: [2]
    fires:
      3: [{ labels: { node: a1, severity: critical }, summary: "a1: no /home (next: fix-config)" }]

HealthUnknown:
  - series:
      gpufleet_health_finding_info{node="a1",check="gpus",status="unknown",action="none",summary="nvidia-smi hangs"}: 1x10
      gpufleet_health_checked_timestamp_seconds{node="a1"}: 0x10
      gpufleet_health_stale_after_seconds{node="a1"}: 300x10
      up{job="node",node="a1"}: 1x10
    quiet: [2]
    fires:
      3: &unknown [{ labels: { node: a1, severity: warning }, summary: "a1: health is unknown: nvidia-smi hangs" }]
      9: *unknown # its agent has stopped
  - series:
      up{job="node",node="a1"}: 1x6
      gpufleet_health_status{node="a1"}: 3x4 0 0
      gpufleet_health_finding_info{node="a1",check="gpus",status="unknown",action="none",summary="nvidia-smi hangs"}: 1x4 stale
      gpufleet_health_checked_timestamp_seconds{node="a1"}: 0+60x6
      gpufleet_health_stale_after_seconds{node="a1"}: 300x6
    quiet: [5]

VerdictStale:
  - series:
      up{job="node",node="stopped",roles="compute"}: 1x10
      gpufleet_health_checked_timestamp_seconds{node="stopped"}: 0x10
      gpufleet_health_stale_after_seconds{node="stopped"}: 300x10
      up{job="node",node="running",roles="compute"}: 1x10
      gpufleet_health_checked_timestamp_seconds{node="running"}: 0+60x10
      gpufleet_health_stale_after_seconds{node="running"}: 300x10
      up{job="node",node="dead",roles="compute"}: 0x10
      up{job="node",node="login1",roles="login"}: 1x10
    quiet: [7]
    fires:
      8:
        - labels: { node: stopped, severity: warning }
          summary: "stopped has no recent health verdict (next: systemctl status gpufleet-agent)"
  - series:
      up{job="node",node="new",roles="compute,login"}: 1x4
    quiet: [2]
    fires:
      3:
        - labels: { node: new, severity: warning }
          summary: "new has no recent health verdict (next: systemctl status gpufleet-agent)"

GpuMissing:
  - series:
      gpufleet_health_finding_info{node="a1",check="gpu-count",status="fail",action="reboot",summary="7 GPUs"}: _ 1
      gpufleet_health_finding_info{node="a2",check="gpu-count",status="warn",action="fix-config",summary="9 GPUs"}: 1 1
    quiet: [0]
    fires:
      1: [{ labels: { node: a1, severity: critical }, summary: "a1: 7 GPUs (next: reboot)" }]

GpuDoubleBitError:
  - series:
      gpufleet_gpu_uncorrectable_errors{node="a1",gpu="2",address="0000:5d:00"}: 0 0 1x60 0
    quiet: [1, 63]
    fires:
      2: &ecc
        - labels: { node: a1, gpu: "2", address: "0000:5d:00", severity: critical }
          summary: "a1: GPU 2 (0000:5d:00) has had an uncorrectable ECC error (next: reset-gpu)"
      62: *ecc
  - series:
      gpufleet_gpu_uncorrectable_errors{node="a1",gpu="2",address="0000:5d:00"}: _ 1
    fires:
      1: *ecc
  # The GPU stops answering. Later the node is healthy without it.
  - series:
      up{job="node",node="a1"}: 1x10
      gpufleet_health_status{node="a1"}: 2 2 3x6 0
      gpufleet_gpu_uncorrectable_errors{node="a1",gpu="2",address="0000:5d:00"}: 1 1 stale
    quiet: [9]
    fires:
      8: *ecc

GpuBraked:
  - series:
      gpufleet_health_finding_info{node="a1",check="thermal",status="fail",action="repair",summary="GPU 1 is hot"}: 1x4
      gpufleet_health_finding_info{node="a1",check="power-brake",status="fail",action="repair",summary="GPU 2 is braked"}: 1x4
      gpufleet_health_finding_info{node="a2",check="thermal",status="fail",action="repair",summary="a moment"}: 1 stale
    quiet: [2]
    fires:
      3:
        - labels: { node: a1, severity: warning }
          summary: "a1: GPU 1 is hot (next: repair); GPU 2 is braked (next: repair)"

LinkDown:
  - series:
      gpufleet_health_finding_info{node="a1",check="ports",status="fail",action="repair",summary="7 of 8 ports up"}: 1x4
      gpufleet_health_finding_info{node="a2",check="ports",status="warn",action="none",summary="not in use"}: 1x4
    quiet: [2]
    fires:
      3: [{ labels: { node: a1, severity: critical }, summary: "a1: 7 of 8 ports up (next: repair)" }]
  - series: *address_lost
    fires:
      3: [{ labels: { node: a1, severity: critical }, summary: "a1: lost (next: fix-config)" }]

LinkFlapping:
  - series:
      gpufleet_health_finding_info{node="a1",check="link-loss",status="warn",action="none",summary="once"}: 1 1
      gpufleet_health_finding_info{node="a1",check="link-flap",status="fail",action="repair",summary="mlx5_1 flaps"}: _ 1
    quiet: [0]
    fires:
      1: [{ labels: { node: a1, severity: warning }, summary: "a1: mlx5_1 flaps (next: repair)" }]

LinkDegraded:
  - series:
      gpufleet_health_finding_info{node="a1",check="counter-full",status="warn",action="fix-config",summary="full"}: 1x4 stale
      gpufleet_health_finding_info{node="a1",check="port-errors",status="warn",action="none",summary="corrupt"}: 1x4 stale
      gpufleet_health_finding_info{node="a1",check="port-lost",status="warn",action="none",summary="was up"}: 1x4 stale
      gpufleet_health_finding_info{node="a2",check="port-errors",status="fail",action="repair",summary="growing"}: 1x5
    quiet: [2, 5]
    fires:
      3: [{ labels: { node: a1, severity: warning }, summary: "a1: corrupt; full (next: fix-config); was up" }]

RoceCongested:
  - series:
      gpufleet_health_finding_info{node="a1",check="roce-loss",status="warn",action="none",summary="loses packets"}: 1x4
      gpufleet_health_finding_info{node="a1",check="roce-pause",status="warn",action="none",summary="paused"}: 1x4
      gpufleet_health_finding_info{node="a2",check="roce-pause",status="warn",action="none",summary="a moment"}: 1 stale
    quiet: [2]
    fires:
      3: [{ labels: { node: a1, severity: warning }, summary: "a1: loses packets; paused" }]

RoceMisconfigured:
  - series:
      gpufleet_health_finding_info{node="a1",check="roce-address",status="warn",action="fix-config",summary="no address"}: 1x4
      gpufleet_health_finding_info{node="a1",check="roce-config",status="warn",action="none",summary="PFC off"}: 1x4
    quiet: [2]
    fires:
      3: [{ labels: { node: a1, severity: warning }, summary: "a1: PFC off; no address (next: fix-config)" }]
  - series: *address_lost
    quiet: [4]

GpuDirectUnavailable:
  - series:
      gpufleet_health_finding_info{node="a1",check="gpudirect",status="warn",action="fix-config",summary="ACS"}: 1x4 stale
    quiet: [2, 5]
    fires:
      3: [{ labels: { node: a1, severity: warning }, summary: "a1: ACS (next: fix-config)" }]

DiskFilling:
  - series:
      node_filesystem_avail_bytes{node="filling",mountpoint="/",fstype="xfs"}: 25-1x15
      node_filesystem_size_bytes{node="filling",mountpoint="/",fstype="xfs"}: 100x15
      node_filesystem_avail_bytes{node="steady",mountpoint="/",fstype="xfs"}: 10x15
      node_filesystem_size_bytes{node="steady",mountpoint="/",fstype="xfs"}: 100x15
      node_filesystem_avail_bytes{node="image",mountpoint="/iso",fstype="udf"}: 0x15
      node_filesystem_size_bytes{node="image",mountpoint="/iso",fstype="udf"}: 100x15
      node_filesystem_readonly{node="image",mountpoint="/iso",fstype="udf"}: 1x15
    quiet: [5]
    fires:
      10:
        - labels: { node: filling, mountpoint: /, severity: warning }
          summary: "filling: / has 15% left (next: free some space)"
  - series:
      node_filesystem_avail_bytes{node="a1",mountpoint="/home",fstype="nfs4"}: 2x4
      node_filesystem_size_bytes{node="a1",mountpoint="/home",fstype="nfs4"}: 100x4
      node_filesystem_avail_bytes{node="a2",mountpoint="/home",fstype="nfs4"}: 2x4
      node_filesystem_size_bytes{node="a2",mountpoint="/home",fstype="nfs4"}: 100x4
    fires:
      3:
        - labels: { mountpoint: /home, severity: warning }
          summary: "shared storage: /home has 2% left (next: free some space)"
  # The file server hangs, and comes back with more space.
  - series:
      node_filesystem_avail_bytes{node="a1",mountpoint="/home",fstype="nfs4"}: 2x4 stale _x9 50
      node_filesystem_size_bytes{node="a1",mountpoint="/home",fstype="nfs4"}: 100x4 stale _x9 100
      node_filesystem_device_error{node="a1",mountpoint="/home",fstype="nfs4"}: 0x4 1x9 0
    quiet: [15]
    fires:
      14:
        - labels: { mountpoint: /home, severity: warning }
          summary: "shared storage: /home was filling when last seen (next: free some space)"
  # The node is back after two hours. One sample gives no trend.
  - series:
      up{job="node",node="a1"}: 1x9 0x119 1x9
      node_filesystem_avail_bytes{node="a1",mountpoint="/",fstype="xfs"}: 20-1x9 stale _x119 10x9
      node_filesystem_size_bytes{node="a1",mountpoint="/",fstype="xfs"}: 100x9 stale _x119 100x9
    quiet: [136]
    fires:
      130:
        - labels: { node: a1, mountpoint: /, severity: warning }
          summary: "a1: / was filling when last seen (next: free some space)"

DiskCheckFailed:
  - series:
      gpufleet_health_finding_info{node="a1",check="disks",status="fail",action="fix-config",summary="no inodes"}: 1x4
    quiet: [2]
    fires:
      3: [{ labels: { node: a1, severity: warning }, summary: "a1: no inodes (next: fix-config)" }]

ControllerDown:
  # Slurm fails for a while. Later the service stops, and leaves its files behind.
  - series:
      up{job="node",node="ctl",roles="slurm_controller,login"}: 1x20
      gpufleet_controller_timestamp_seconds{node="ctl"}: 0+60x10 600x10
      gpufleet_controller_ok{node="ctl"}: 1x4 0x3 1x12
      gpufleet_slurm_up{node="ctl"}: 1x20
    quiet: [4, 7, 10]
    fires:
      8: &controller
        - labels: { node: ctl, severity: critical }
          summary: "ctl: slurmctld or gpufleet-controller does not work (next: gpufleet status)"
      15: *controller
  - series:
      up{job="node",node="ctl",roles="slurm_controller"}: 0x5
    quiet: [5]
  # The first host dies, and the standby works only after a quarter of an hour.
  - series:
      up{job="node",instance="ctl",node="ctl",roles="slurm_controller"}: 1 1 0x18
      gpufleet_controller_timestamp_seconds{instance="ctl"}: 0 60 stale
      gpufleet_controller_ok{instance="ctl"}: 1 1 stale
      gpufleet_slurm_up{instance="ctl"}: 1 1 stale
      up{job="node",instance="ctl2",node="ctl2",roles="slurm_controller,standby"}: 1x20
      gpufleet_controller_timestamp_seconds{instance="ctl2"}: _x15 900+60x5
      gpufleet_controller_ok{instance="ctl2"}: _x15 1x5
      gpufleet_slurm_up{instance="ctl2"}: _x15 1x5
    quiet: [6, 15]
    fires:
      8:
        - labels: { severity: critical }
          summary: "On both controllers: slurmctld or gpufleet-controller does not work (next: gpufleet status)"

ControllerOnStandby:
  # The first host's slurmctld stops. Then the host is switched off, and later takes over again.
  - series:
      up{job="node",node="ctl",roles="slurm_controller"}: 1x7 0x5 1x5
      gpufleet_controller_active{job="node",node="ctl",roles="slurm_controller"}: 1 1 0x5 stale _x5 0 0 1 1
      gpufleet_controller_role_timestamp_seconds{job="node",node="ctl",roles="slurm_controller"}: 0+60x7 stale _x5 840+60x3
      up{job="node",node="ctl2",roles="slurm_controller,standby"}: 1x20
      gpufleet_controller_active{job="node",node="ctl2",roles="slurm_controller,standby"}: 0 0 1x12 0x5
      gpufleet_controller_role_timestamp_seconds{job="node",node="ctl2",roles="slurm_controller,standby"}: 0+60x20
    quiet: [4, 16]
    fires:
      5: &on_standby
        - labels: { node: ctl, severity: warning }
          summary: >-
            The cluster runs on its standby, and not on ctl (next: systemctl status slurmctld gpufleet-controller on ctl)
      12: *on_standby
      15: *on_standby
  - series: *first_host_dead
    quiet: [10]

StandbyNotReady:
  # Its service stops and leaves its file behind. Then the host is switched off, and comes back in order.
  - series:
      up{job="node",node="ctl",roles="slurm_controller"}: 1x20
      up{job="node",node="ctl2",roles="slurm_controller,standby"}: 1x7 0x5 1
      gpufleet_controller_active{node="ctl2"}: 0x7 stale _x5 0
      gpufleet_controller_role_timestamp_seconds{node="ctl2"}: 0 60x6 stale _x5 840
    quiet: [4, 14]
    fires:
      5: &not_ready
        - labels: { node: ctl2, severity: warning }
          summary: "The standby ctl2 is not ready to take over (next: systemctl status slurmctld gpufleet-controller there)"
      13: *not_ready
  - series: *first_host_dead
    quiet: [10]

DrainCapReached:
  - series:
      gpufleet_drain_cap_reached{node="ctl"}: 0 1 0
      gpufleet_controller_ok{node="ctl"}: 1 1 1
    quiet: [0, 2]
    fires:
      1:
        - labels: { severity: critical }
          summary: "The drain cap keeps a faulty node in service (next: gpufleet status)"

BackupFailed:
  - series:
      up{job="node",node="ctl"}: 1 1 1
      gpufleet_backup_max_age_seconds{node="ctl"}: 300 300 300
      gpufleet_backup_failed{node="ctl"}: 0 1 0
    quiet: [0, 2]
    fires:
      1:
        - labels: { node: ctl, severity: warning }
          summary: "ctl: the last backup failed (next: journalctl -u gpufleet-backup)"
  # The admin turns the schedule off.
  - series:
      up{job="node",node="ctl"}: 1 1
      gpufleet_backup_max_age_seconds{node="ctl"}: 300 0
      gpufleet_backup_failed{node="ctl"}: 1 stale
    quiet: [1]

HoursNotRecorded:
  - series:
      up{job="node",node="ctl",roles="slurm_controller"}: 1x13
      gpufleet_history_up{node="ctl"}: 1 0x11 1
    quiet: [0, 10, 13]
    fires:
      11:
        - labels: { node: ctl, severity: warning }
          summary: "ctl: the GPU-hours are not being recorded (next: gpufleet summary)"
  - series: *first_host_dead
    quiet: [15]

BackupTooOld:
  - series:
      gpufleet_backup_last_success_timestamp_seconds{node="ctl"}: 0x6 420
      gpufleet_backup_max_age_seconds{node="ctl"}: 300x7
    quiet: [5, 7]
    fires:
      6: [{ labels: { node: ctl, severity: warning }, summary: "ctl has no recent backup (next: gpufleet backup)" }]

BenchmarkRegression:
  - series:
      gpufleet_benchmark_node_verdict{node="a1",verdict="ok"}: 1 0
      gpufleet_benchmark_node_verdict{node="a1",verdict="bad"}: 0 1 0
      gpufleet_benchmark_status: 0 2 0
      gpufleet_benchmark_link_fault{node="a2",peer="a3",verdict="slow"}: _ 1 stale
    quiet: [0, 2]
    fires:
      1:
        - labels: { node: a1, verdict: bad, severity: warning }
          summary: "The benchmark rates a1 as bad (next: read its report)"
        - labels: { node: a2, peer: a3, verdict: slow, severity: warning }
          summary: "The benchmark rates the link between a3 and a2 as slow (next: read its report)"

GpusAllocatedButIdle:
  # Slurm's GPU 0 is nvidia-smi's GPU 1. Job 7 uses one of its two GPUs, and job 9 has only just got an idle one.
  - series:
      gpufleet_gpu_info{node="a1",gpu="0",minor="2"}: 1x20
      gpufleet_gpu_info{node="a1",gpu="1",minor="0"}: 1x20
      gpufleet_gpu_info{node="a1",gpu="2",minor="1"}: 1x20
      gpufleet_slurm_gpu_job_id{node="a1",minor="0",user="ada"}: 7x20
      gpufleet_slurm_gpu_job_id{node="a1",minor="2",user="ada"}: 7x20
      gpufleet_slurm_gpu_job_id{node="a1",minor="1",user="bob"}: 8x5 9x14
      gpufleet_gpu_utilization_ratio{node="a1",gpu="0"}: 0.9x20
      gpufleet_gpu_utilization_ratio{node="a1",gpu="1"}: 0x20
      gpufleet_gpu_utilization_ratio{node="a1",gpu="2"}: 0x20
      gpufleet_health_checked_timestamp_seconds{node="a1"}: 0+60x10 600x10
      gpufleet_health_stale_after_seconds{node="a1"}: 300x20
      gpufleet_slurm_up: 1x20
    quiet: [9]
    fires:
      11:
        - labels: { job_id: "7", user: ada, severity: warning }
          summary: "Job 7 of ada leaves 1 of its GPUs idle (next: ask ada)"
      # The readings are stale. They neither end job 7's alert nor raise one for job 9.
      18: &still_idle
        - labels: { job_id: "7", user: ada, severity: warning }
          summary: "Job 7 of ada leaves some of its GPUs idle (next: ask ada)"
  # The service restarts, and needs two minutes to look the job up again. Later the job ends.
  - series:
      gpufleet_gpu_info{node="a1",gpu="0",minor="0"}: 1x25
      gpufleet_gpu_utilization_ratio{node="a1",gpu="0"}: 0x25
      gpufleet_slurm_gpu_job_id{node="a1",minor="0",user="ada"}: 7x11 stale _ 7 7 stale
      gpufleet_slurm_job_gpus{job_id="7",user="ada"}: 1x11 stale _ 1 1 stale
      gpufleet_health_checked_timestamp_seconds{node="a1"}: 0+60x25
      gpufleet_health_stale_after_seconds{node="a1"}: 300x25
      gpufleet_slurm_up: 1x25
    quiet: [21]
    fires:
      13: *still_idle

MetricsMissing:
  - series:
      up{job="node",node="a1"}: 1x4
      up{job="dcgm",node="a1"}: 0x4
      up{job="node",node="dead"}: 0x4
      up{job="dcgm",node="dead"}: 0x4
      node_textfile_scrape_error{job="node",node="a2"}: 1x4
    quiet: [2]
    fires:
      3:
        - labels: { node: a1, job: dcgm, severity: warning }
          summary: "a1: metrics of dcgm cannot be read (next: see the exporter's log)"
        - labels: { node: a2, job: node, severity: warning }
          summary: "a2: metrics of node cannot be read (next: see the exporter's log)"
  - series:
      infiniband_exporter_collect_errors{job="infiniband_exporter",collector="ibnetdiscover",node="a1"}: 1x4
      infiniband_exporter_collect_errors{job="infiniband_exporter",collector="ibnetdiscover",node="a2"}: 0x4
      infiniband_exporter_collect_timeouts{job="infiniband_exporter",collector="ibnetdiscover",node="a2"}: 1x4
      infiniband_exporter_collect_errors{job="infiniband_exporter",collector="switch",node="a3"}: 1x4
    quiet: [2]
    fires:
      3:
        - labels: { node: a1, job: infiniband_exporter, severity: warning }
          summary: "a1: metrics of infiniband_exporter cannot be read (next: see the exporter's log)"
        - labels: { node: a2, job: infiniband_exporter, severity: warning }
          summary: "a2: metrics of infiniband_exporter cannot be read (next: see the exporter's log)"
  # A run turns one exporter off, and reloads Prometheus at 4:10. The other is broken, and is scraped every two minutes.
  - series:
      up{job="dcgm",node="turned-off"}: 1x3 0
      up{job="dcgm",node="a1"}: 0 _ 0 _ 0 _ 0 _ 0
      prometheus_config_last_reload_success_timestamp_seconds: 0x4 250x4
    fires:
      5: &only-the-broken-one
        - labels: { node: a1, job: dcgm, severity: warning }
          summary: "a1: metrics of dcgm cannot be read (next: see the exporter's log)"
      8: *only-the-broken-one

AlertingBroken:
  - series:
      prometheus_config_last_reload_successful{job="prometheus"}: 1 0x3 1x20
      alertmanager_notifications_failed_total{job="alertmanager",integration="slack"}: 2x5 3x20
    quiet: [3, 6, 24]
    fires:
      4:
        - labels: { job: prometheus, severity: warning }
          summary: "prometheus fails to load, evaluate or send alerts (next: read its log)"
      9:
        - labels: { job: alertmanager, severity: warning }
          summary: "alertmanager fails to load, evaluate or send alerts (next: read its log)"

HistoryNearlyFull:
  - series:
      prometheus_tsdb_storage_blocks_bytes{job="prometheus"}: 60 75 75
      prometheus_tsdb_wal_storage_size_bytes{job="prometheus"}: 10 10 10
      prometheus_tsdb_retention_limit_bytes{job="prometheus"}: 100 100 0
    quiet: [0, 2] # 0 is no limit
    fires:
      1:
        - labels: { job: prometheus, severity: warning }
          summary: "Prometheus is close to the size limit at which it deletes old samples (next: set prometheus_retention_size)"

NodeNeedsPerson:
  # While repairs are off, every fault needs a person, and its own alert says so.
  - series:
      gpufleet_node_needs_person{node="a1",why="it does not wake"}: 1 1 stale
      gpufleet_repair_enabled{node="ctl"}: 0 1 1 1
      gpufleet_controller_ok{node="ctl"}: 1 1 0 1
    quiet: [0, 3]
    fires:
      1:
        - labels: { node: a1, severity: warning }
          summary: "a1 is held, and needs a person: it does not wake (next: gpufleet status a1)"
      # The service has restarted, and lists no node until Slurm answers.
      2: [{ labels: { node: a1, severity: warning }, summary: "a1 is held, and needs a person (next: gpufleet status a1)" }]

JobHung:
  # Its text changes when the job is restarted, and it stays one alert.
  - series:
      gpufleet_job_trouble_info{trouble="hang",job_id="7_1",user="ada",detail="hang on a2",outcome="not restarted"}: _ 1 stale
      gpufleet_job_trouble_info{trouble="hang",job_id="7_1",user="ada",detail="hang on a2",outcome="runs again"}: _ _ 1 stale
      gpufleet_job_trouble_info{trouble="straggler",job_id="7_1",user="ada",detail="slow GPU"}: 1x4
      gpufleet_job_events_last_day: 1x4
    quiet: [0, 3]
    fires:
      1:
        - labels: &hung { job_id: "7_1", user: ada, severity: warning }
          summary: "Job 7_1 of ada: hang on a2 (not restarted) (next: gpufleet job 7_1)"
      2: [{ labels: *hung, summary: "Job 7_1 of ada: hang on a2 (runs again) (next: gpufleet job 7_1)" }]

JobHasStraggler:
  - series:
      gpufleet_job_trouble_info{trouble="straggler",job_id="7",user="ada",blamed="a2",detail="slow GPU on a2"}: 1x4 stale
      gpufleet_job_trouble_info{trouble="straggler",job_id="7",user="ada",blamed="a1",detail="slow GPU on a1"}: 1x4 stale
      gpufleet_job_trouble_info{trouble="straggler",job_id="8",user="bob",blamed="a3",detail="slow GPU on a3"}: 1 1 stale
      gpufleet_job_events_last_day: 1x5
    quiet: [2, 5]
    fires:
      3:
        - labels: { job_id: "7", user: ada, severity: warning }
          summary: "Job 7 of ada: slow GPU on a1; slow GPU on a2 (next: gpufleet job 7)"

JobNotRestarted:
  # The node of the fault is in maintenance by now.
  - series:
      gpufleet_job_trouble_info{trouble="not-restarted",node="a1",job_id="7",user="ada",detail="not restarted"}: _ 1 stale
      gpufleet_slurm_node_maintenance{node="a1"}: 1x3
      gpufleet_job_events_last_day: 1x3
    quiet: [0, 2]
    fires:
      1: [{ labels: { job_id: "7", user: ada, severity: warning }, summary: "Job 7 of ada: not restarted (next: gpufleet job 7)" }]
