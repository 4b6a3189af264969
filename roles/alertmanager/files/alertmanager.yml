---
# gpufleet's settings for /etc/prometheus/alertmanager.yml. To change, add or remove a key, use alertmanager_settings
# in the inventory. ../defaults/main.yml has an example.
#
# gpufleet adds these from the inventory:
#   route.group_wait          alertmanager_group_wait
#   route.group_interval      alertmanager_group_interval
#   route.repeat_interval     alertmanager_repeat_interval
#   route.routes, receivers   one for each entry of alertmanager_receivers; see receivers.yml

route:
  receiver: nobody
  # One cause often affects many nodes. They then share one notification.
  group_by: [alertname]

# While the source alert fires for a node, the target alerts for that node are not sent.
inhibit_rules:
  - source_matchers: [alertname="NodeInMaintenance", node!=""]
    target_matchers: [alertname!="NodeInMaintenance"]
    equal: [node]
  - source_matchers: [alertname="NodeDown", node!=""]
    target_matchers: [alertname!~"NodeDown|NodeInMaintenance"]
    equal: [node]
  - source_matchers: [alertname="HealthFailed", node!=""]
    target_matchers: [alertname=~"GpuMissing|HealthUnknown"]
    equal: [node]
  - source_matchers: [alertname="LinkDown", node!=""]
    target_matchers: [alertname=~"LinkFlapping|RoceCongested"]
    equal: [node]
  - source_matchers: [alertname="DiskFilling", node!=""]
    target_matchers: [alertname="DiskCheckFailed"]
    equal: [node]

receivers:
  # Gets the alerts that match no route, and sends nothing.
  - name: nobody
