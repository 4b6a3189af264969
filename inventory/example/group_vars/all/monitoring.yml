---
# Until there is a receiver, no alert reaches anybody. See docs/monitoring.md.
alertmanager_receivers: []
#  - { type: slack, url: "{{ vault_slack_url }}" }
#  - { type: email, to: hpc@example.org, from: gpufleet@example.org, smarthost: "mail.example.org:587" }

prometheus_exporters: []
#  - { name: dcgm, hosts: gpu_cluster_a, port: 9400 }

# For a monitoring host without internet:
# grafana_package: /srv/downloads/grafana.rpm
