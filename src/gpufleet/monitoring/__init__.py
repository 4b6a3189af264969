"""Slurm's metrics, and the configuration of Prometheus, Alertmanager and Grafana."""
