---
# Nobody is notified of alerts until you add a receiver. See docs/monitoring.md.
alertmanager_receivers: []
#  - { type: slack, url: "{{ vault_slack_url }}" }
#  - { type: email, to: hpc@example.org, from: gpufleet@example.org, smarthost: "mail.example.org:587" }

prometheus_exporters: []
#  - { name: dcgm, hosts: gpu_cluster_a, port: 9400 }

# Any key of prometheus.yml or alertmanager.yml, and any flag. See "Change a setting" in docs/monitoring.md.
# prometheus_settings: { global: { external_labels: { cluster: example } } }
# prometheus_flags: { query.timeout: 5m }
# alertmanager_settings: { global: { smtp_hello: cluster.example.org } }

# For a monitoring host without internet:
# grafana_package: /srv/downloads/grafana.rpm
