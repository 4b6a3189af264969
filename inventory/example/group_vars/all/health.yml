---
# What the health checks ask of every host, besides its hardware profile. See docs/health-checks.md.
health_disks: [/]

# As the switches are set up. Left out, each RoCE port is compared with its peers. See docs/fabric.md.
health_roce_mtu: 9000
health_roce_priority: 3
