---
# Set these in the inventory, for example in group_vars/all/monitoring.yml. meta/argument_specs.yml describes each.
alertmanager_port: 9093
alertmanager_receivers: []
alertmanager_group_wait: 30s
alertmanager_group_interval: 5m
alertmanager_repeat_interval: 1d

# Any key of alertmanager.yml. It is merged into gpufleet's settings, which are in files/alertmanager.yml.
# docs/monitoring.md, "Change a setting", has the rules.
#   alertmanager_settings:
#     global:
#       smtp_hello: cluster.example.org
alertmanager_settings: {}

# Any command-line flag. gpufleet's flags are in files/flags.yml. null removes one.
#   alertmanager_flags:
#     log.level: debug
alertmanager_flags: {}
