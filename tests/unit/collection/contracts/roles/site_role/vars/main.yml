---
base_firewall_zone: from-role
