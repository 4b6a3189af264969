---
# gpufleet's command-line flags for Prometheus, without their "--". They go into /etc/default/prometheus.
# To change, add or remove a flag, use prometheus_flags in the inventory. ../defaults/main.yml has an example.
#
# gpufleet adds these from the inventory:
#   web.listen-address, web.external-url   127.0.0.1 and prometheus_port
#   storage.tsdb.retention.time            prometheus_retention_time
#   storage.tsdb.retention.size            prometheus_retention_size
#
# The admin API and the lifecycle API stay off, as they are by default.

# The folder of runbook.html, which the alerts link to.
web.user-assets: /etc/prometheus/pages

# Makes Prometheus ask for a password.
web.config.file: /etc/prometheus/gpufleet-prometheus-web.yml

# After a restart, an alert that was firing goes on at once. By default it would wait for prometheus_alert_after again,
# and Alertmanager would take it for resolved meanwhile.
rules.alert.for-grace-period: 1s
rules.alert.for-outage-tolerance: 7d
