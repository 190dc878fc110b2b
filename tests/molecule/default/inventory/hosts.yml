---
# Nothing ever connects to these addresses.
fleet:
  hosts:
    db01:
      ansible_host: 192.0.2.11
    web01:
      ansible_host: 192.0.2.12
  vars:
    network_gateway: 192.0.2.1
