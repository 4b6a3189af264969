"""Write the configuration of Prometheus, Alertmanager, Grafana and node_exporter."""
