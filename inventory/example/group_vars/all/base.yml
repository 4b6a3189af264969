---
# Leave out the users and groups where a directory service provides them.
base_groups:
  - { name: research, gid: 3000 }
base_users:
  - { name: user1, uid: 2001, groups: [research] }

# Nodes have no internet, so the controller serves the time. Add the site's own servers if it has any.
base_time_servers: [login1]
