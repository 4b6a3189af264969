---
argument_specs:
  main:
    short_description: Prepare a host for Slurm
    options:
      base_shared_mounts:
        description: Mounts that the site provides. Each must be the same file system on every host.
        type: list
        elements: path
        default: [/home]
      base_shared_folders:
        description: Folders to create on those mounts. One that exists keeps its owner and mode.
        type: list
        elements: dict
        default: [{ path: /home/shared, mode: "1777" }]
        options:
          path: { description: The folder., type: path, required: true }
          mode: { description: "Its mode in octal digits, like 1777.", type: str, required: true }
          group: { description: Its group., type: str, default: root }
      base_users:
        description: Users to create. Leave it empty where a directory service provides them. None is ever removed.
        type: list
        elements: dict
        default: []
        options:
          name: { description: The login name and that of the user's own group., type: str, required: true }
          uid: { description: The id of the user and of that group., type: int, required: true }
          groups: { description: Other groups to join., type: list, elements: str }
          shell: { description: The login shell., type: str, default: /bin/bash }
          home_mode:
            description: >-
              The mode that every run sets on the home folder, in octal digits. Without it, the home starts with 0700
              and its owner may change that.
            type: str
      base_groups:
        description: Groups to create.
        type: list
        elements: dict
        default: []
        options:
          name: { description: The group's name., type: str, required: true }
          gid: { description: Its id., type: int, required: true }
      base_hide_processes:
        description: Let users see only their own processes and command lines on Slurm's hosts. Root sees all.
        type: bool
        default: true
      base_packages:
        description: Extra packages to install. None is upgraded.
        type: list
        elements: str
        default: []
      base_set_host_names:
        description: Set each host name from the inventory, and list the hosts that have an IP address in /etc/hosts.
        type: bool
        default: true
      base_address:
        description: The host's IP address for /etc/hosts, if it is not `ansible_host`.
        type: str
        default: ""
      base_time_servers:
        description: >-
          chrony's time servers. A host of the cluster that is named here serves the others, from its own
          clock if necessary. If empty, gpufleet does not set up chrony.
        type: list
        elements: str
        default: []
      base_firewall_zone:
        description: The firewalld zone in which to open the ports. If empty, it is the zone of the traffic from the cluster's hosts.
        type: str
        default: ""
      base_firewall_ports:
        description: Ports of your own to open to anyone, like `8080/tcp`.
        type: list
        elements: str
        default: []
      base_firewall_trusted_networks:
        description: Networks that firewalld or ufw lets through on every port, as NCCL and MPI need between compute nodes.
        type: list
        elements: str
        default: []
      base_nvidia_driver_minimum:
        description: The oldest NVIDIA driver to accept on a GPU node, like `"535"`.
        type: str
        default: ""
