---
alertmanager_port: 9093
alertmanager_receivers: []
alertmanager_group_wait: 30s
alertmanager_group_interval: 5m
alertmanager_repeat_interval: 1d
