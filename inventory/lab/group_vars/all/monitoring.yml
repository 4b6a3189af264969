---
# Short delays, so that a fault shows in seconds.
prometheus_scrape_interval: 4s
prometheus_alert_after: 10s
alertmanager_group_wait: 2s
alertmanager_group_interval: 4s

# The tests listen here, on ctl.
alertmanager_receivers:
  - { type: webhook, url: "http://127.0.0.1:9099/webhook" }

# Grafana's package is not among the lab's.
grafana_install: false

# All nodes share one machine, and the other collectors would keep it busy.
node_exporter_arguments:
  - --collector.disable-defaults
  - --collector.cpu
  - --collector.filesystem
  - --collector.meminfo
  - --collector.netdev
  - --collector.stat
