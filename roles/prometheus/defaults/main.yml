---
prometheus_listen_address: 127.0.0.1:9090
prometheus_scrape_interval: 15s
prometheus_retention_time: 90d
prometheus_retention_size: 20GB
