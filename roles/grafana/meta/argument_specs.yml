---
argument_specs:
  main:
    short_description: Run Grafana, with gpufleet's data source and dashboards
    options:
      monitoring_replace_foreign_config:
        description: Replace files that gpufleet did not write. Give it for one run, with -e. A backup of each is kept.
        type: bool
        default: false
      grafana_install:
        description: When false, gpufleet only writes the files. You install the package and run the service.
        type: bool
        default: true
      grafana_version:
        description: >-
          The version to take from Grafana's repository. If empty, a Grafana that is installed stays as it is, and a new
          one is 12.1.1. The dashboards are written for 11.6 and later.
        type: str
        default: ""
      grafana_package:
        description: A .deb or .rpm file on the admin's machine, to install in place of the repository's.
        type: str
        default: ""
      grafana_repository_key_checksum:
        description: Pins the key of Grafana's repository, as sha256:DIGEST. Without it, only HTTPS protects the key.
        type: str
        default: ""
      grafana_address:
        description: The IP address that Grafana listens on. Before you open it to a network, set up TLS.
        type: str
        default: 127.0.0.1
      grafana_port:
        description: Grafana's port.
        type: int
        default: 3000
      grafana_settings:
        description: >-
          Sections of grafana.ini, each a mapping. They are merged into roles/grafana/files/grafana.ini.yml, and null
          removes a key.
        type: dict
        default: {}
