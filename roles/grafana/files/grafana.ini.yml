---
# gpufleet's settings for /etc/grafana/grafana.ini, by section. To change or add a key, set it in grafana_settings in
# the inventory. To remove one, set it to null there.
#
# gpufleet adds these:
#   server.http_addr, server.http_port   grafana_address and grafana_port
#   security.secret_key                  a random key for a new Grafana; an existing Grafana keeps its key

security:
  admin_password: $__file{/etc/grafana/gpufleet-admin-password}
  disable_gravatar: true

# Nobody gets in without an account.
auth.anonymous:
  enabled: false
users:
  allow_sign_up: false
  allow_org_create: false

# Grafana does not contact the internet.
analytics:
  reporting_enabled: false
  check_for_updates: false
  check_for_plugin_updates: false
  feedback_links_enabled: false
news:
  news_feed_enabled: false
plugins:
  preinstall_disabled: true
  public_key_retrieval_disabled: true
  plugin_admin_enabled: false
snapshots:
  external_enabled: false

# These two need no password.
public_dashboards:
  enabled: false
metrics:
  enabled: false

dashboards:
  default_home_dashboard_path: /etc/grafana/gpufleet-dashboards/gpufleet-cluster.json
