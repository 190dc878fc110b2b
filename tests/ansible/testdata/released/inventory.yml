---
# The hosts need not exist yet: the role never connects to them.
all:
  children:
    fleet:
      hosts:
        id01:
          ansible_host: 192.0.2.11
        db01:
          ansible_host: 192.0.2.12
        web01:
          ansible_host: 192.0.2.13
