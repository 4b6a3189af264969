---
argument_specs:
  main:
    short_description: Run Prometheus, with every host of the inventory as a target
    options:
      prometheus_listen_address:
        description: Where Prometheus listens. It asks for no password, so keep it on loopback and use an SSH tunnel.
        type: str
        default: 127.0.0.1:9090
      prometheus_scrape_interval:
        description: The time between two scrapes of a host.
        type: str
        default: 15s
      prometheus_retention_time:
        description: How long samples are kept.
        type: str
        default: 90d
      prometheus_retention_size:
        description: The size at which the oldest samples go, whatever their age.
        type: str
        default: 20GB
