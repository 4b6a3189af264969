---
argument_specs:
  main:
    short_description: Run Prometheus, with every host of the inventory as a target
    options:
      monitoring_replace_foreign_config:
        description: Replace files that gpufleet did not write. Give it for one run, with -e. A backup of each is kept.
        type: bool
        default: false
      prometheus_port:
        description: Prometheus's port, on loopback.
        type: int
        default: 9090
      prometheus_scrape_interval:
        description: The time between two scrapes of a host, and between two evaluations of the alert rules.
        type: str
        default: 15s
      prometheus_retention_time:
        description: >-
          How long samples are kept, like 90d. If empty, Prometheus keeps the limit that it has. One that has no limits
          gets 90 days more than its oldest sample is old.
        type: str
        default: ""
      prometheus_retention_size:
        description: >-
          The size at which the oldest samples are deleted, like 200GB. If empty, Prometheus keeps the limit
          that it has. One that has no limits may grow by half of the disk's free space.
        type: str
        default: ""
      prometheus_alert_after:
        description: How long a fault that can be temporary, such as an unreachable node, must last to raise an alert.
        type: str
        default: 3m
      prometheus_idle_gpus_after:
        description: How long a job may leave a GPU idle before it raises an alert.
        type: str
        default: 1h
      prometheus_expect_health_service:
        description: If false, a missing gpufleet-agent or gpufleet-controller raises no alert until a host has run one.
        type: bool
        default: true
      prometheus_runbook_url:
        description: Where alerts link to, such as docs/runbook.md on your Git server. By default, Prometheus's copy.
        type: str
        default: ""
      prometheus_settings:
        description: >-
          Any key of prometheus.yml, merged into roles/prometheus/files/prometheus.yml. Mappings are merged, lists are
          extended, and null removes a key. See "Change a setting" in docs/monitoring.md.
        type: dict
        default: {}
      prometheus_flags:
        description: >-
          Command-line flags by name, merged into roles/prometheus/files/flags.yml. true gives --NAME, false gives
          --no-NAME, a list repeats the flag, and null removes it.
        type: dict
        default: {}
      prometheus_exporters:
        description: Other exporters that the site runs, to be scraped too.
        type: list
        elements: dict
        default: []
        options:
          name:
            description: The job label of its series.
            type: str
            required: true
          hosts:
            description: The group or the host that it runs on.
            type: str
            required: true
          port:
            description: Its TCP port.
            type: int
            required: true
          settings:
            description: More keys of Prometheus's scrape_config, such as metrics_path or scrape_interval.
            type: dict
