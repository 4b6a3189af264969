---
# What gpufleet writes into alertmanager.yml for each entry of alertmanager_receivers.
# A receiver is named after its type and its position in the list: slack-1, email-2.
# The text in {{ }} is Alertmanager's own template language, not Jinja.

# The receiver's route. With only_critical, the matcher is severity="critical".
route:
  matchers: [severity!="none"]
  continue: true
  routes:
    # One fault often raises several of these alerts on one node, so they are grouped by node.
    - matchers: [alertname=~"HealthFailed|GpuMissing|GpuDoubleBitError"]
      group_by: [node]

# The receiver's slack_config, email_config or webhook_config. The entry's `settings` change or remove any key.
slack:
  title: &title "[{{ .Status }}] {{ or .GroupLabels.node .GroupLabels.alertname }}"
  # Slack reads &, < and > as markup.
  text: "{{ range .Alerts }}{{ if eq .Status `resolved` }}Resolved: {{ end }}\
    {{ .Annotations.summary | reReplaceAll `&` `&amp;` | reReplaceAll `<` `&lt;` | reReplaceAll `>` `&gt;` }}
    <{{ .Annotations.runbook_url }}|runbook>\n{{ end }}"
  send_resolved: true

email:
  headers:
    Subject: *title
  html: ""
  text: "{{ range .Alerts }}[{{ .Status }}] {{ .Annotations.summary }}\n{{ .Annotations.runbook_url }}\n\n{{ end }}"
  send_resolved: true

webhook:
  send_resolved: true
