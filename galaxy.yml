---
namespace: fleet
name: vms
version: 0.1.0
readme: README.md
description: Make and change the Proxmox VMs of a play's hosts from an OpenTofu configuration, without running tofu
authors:
  - The fleet.vms contributors
license:
  - GPL-3.0-or-later
tags:
  - cloud
  - infrastructure
  - opentofu
  - proxmox
  - semaphore
dependencies: {}
build_ignore:
  - .ansible
  - .ci
  - .mypy_cache
  - .ruff_cache
  - .tools
  - dist
  - tests/pvesim/replay
