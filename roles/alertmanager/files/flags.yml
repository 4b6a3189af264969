---
# gpufleet's command-line flags for Alertmanager, without their "--". They go into /etc/default/prometheus-alertmanager.
# To change, add or remove a flag, use alertmanager_flags in the inventory. ../defaults/main.yml has an example.
#
# gpufleet adds these from the inventory:
#   web.listen-address, web.external-url   127.0.0.1 and alertmanager_port

# Makes Alertmanager ask for a password.
web.config.file: /etc/prometheus/gpufleet-alertmanager-web.yml

# An empty address closes the cluster port, which is otherwise open to the network.
cluster.listen-address: ""
