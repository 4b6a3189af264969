DOCUMENTATION = """
module: firewall
short_description: (Internal) Open ports where firewalld or ufw runs
description: Also reads base_firewall_zone and base_firewall_trusted_networks.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  ports: {type: list, elements: str, description: "Ports for the hosts of O(clients), like 6817 or 123/udp."}
  clients: {type: list, elements: str, description: "Inventory groups. Without it, all four of gpufleet's groups."}
  public_ports: {type: list, elements: str, description: Ports for anyone.}
"""
