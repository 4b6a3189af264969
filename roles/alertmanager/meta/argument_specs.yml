---
argument_specs:
  main:
    short_description: Run Alertmanager, which groups alerts and sends notifications
    options:
      monitoring_replace_foreign_config:
        description: Replace files that gpufleet did not write. Give it for one run, with -e. A backup of each is kept.
        type: bool
        default: false
      alertmanager_port:
        description: Alertmanager's port, on loopback.
        type: int
        default: 9093
      alertmanager_group_wait:
        description: How long a new alert waits for others of the same cause.
        type: str
        default: 30s
      alertmanager_group_interval:
        description: The shortest time between two notifications about one node or one kind of alert.
        type: str
        default: 5m
      alertmanager_repeat_interval:
        description: When an alert that still fires is sent again. Alertmanager remembers for five days at most.
        type: str
        default: 1d
      alertmanager_settings:
        description: >-
          Any key of alertmanager.yml, merged into roles/alertmanager/files/alertmanager.yml. Mappings are merged, lists
          are extended, and null removes a key. See "Change a setting" in docs/monitoring.md.
        type: dict
        default: {}
      alertmanager_flags:
        description: >-
          Command-line flags by name, merged into roles/alertmanager/files/flags.yml. true gives --NAME, false gives
          --no-NAME, a list repeats the flag, and null removes it.
        type: dict
        default: {}
      alertmanager_receivers:
        description: Who is notified. Keep their secrets in Ansible Vault.
        type: list
        elements: dict
        default: []
        options:
          type:
            description: The kind of receiver.
            type: str
            required: true
            choices: [slack, email, webhook]
          only_critical:
            description: Send only critical alerts, for example to a pager.
            type: bool
          settings:
            description: >-
              Any key of Alertmanager's slack_config, email_config or webhook_config, such as title. It is merged into
              roles/alertmanager/files/receivers.yml.
            type: dict
          url:
            description: For slack and webhook, where to post.
            type: str
            no_log: true
          channel:
            description: For slack, a channel to use instead of the URL's default.
            type: str
          token:
            description: For webhook, a bearer token.
            type: str
            no_log: true
          to:
            description: For email, the addresses, with commas between them.
            type: str
          from:
            description: For email, the sender's address.
            type: str
          smarthost:
            description: For email, the mail server as HOST:PORT.
            type: str
          username:
            description: For email, the login at the mail server.
            type: str
          password:
            description: For email, its password.
            type: str
            no_log: true
          require_tls:
            description: For email, false for a mail server without STARTTLS.
            type: bool
