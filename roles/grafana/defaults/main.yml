---
# Set these in the inventory, for example in group_vars/all/monitoring.yml. meta/argument_specs.yml describes each.
grafana_install: true
grafana_version: ""
grafana_package: ""
grafana_repository_key_checksum: ""
grafana_address: 127.0.0.1
grafana_port: 3000

# Any key of grafana.ini, by section. gpufleet's settings are in files/grafana.ini.yml. null removes one.
#   grafana_settings:
#     server: { root_url: "https://grafana.example.org/" }
grafana_settings: {}
