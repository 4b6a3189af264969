---
_alertmanager_package:
  Debian: prometheus-alertmanager
  RedHat: alertmanager # from EPEL
