---
base_groups:
  - { name: research, gid: 3000 }
base_users:
  - { name: user1, uid: 2001, groups: [research] }
  - { name: user2, uid: 2002, groups: [research] }
base_time_servers: [ctl]
