"""Install the configuration of Prometheus, Alertmanager, Grafana and node_exporter on their hosts."""
