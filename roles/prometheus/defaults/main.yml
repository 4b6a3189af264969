---
# Set these in the inventory, for example in group_vars/all/monitoring.yml. meta/argument_specs.yml describes each.
prometheus_port: 9090
prometheus_scrape_interval: 15s
prometheus_retention_time: ""
prometheus_retention_size: ""
prometheus_alert_after: 3m
prometheus_idle_gpus_after: 1h
prometheus_expect_health_service: true
prometheus_runbook_url: ""
prometheus_exporters: []

# Any key of prometheus.yml. It is merged into gpufleet's settings, which are in files/prometheus.yml.
# docs/monitoring.md, "Change a setting", has the rules.
#   prometheus_settings:
#     global:
#       external_labels: { cluster: example }
#     scrape_configs:
#       - { job_name: node, sample_limit: 50000 }
prometheus_settings: {}

# Any command-line flag. gpufleet's flags are in files/flags.yml. null removes one.
#   prometheus_flags:
#     query.timeout: 5m
prometheus_flags: {}
