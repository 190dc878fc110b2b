---
galaxy_info:
  standalone: false
  description: Make or change the Proxmox guests of a play's hosts
dependencies: []
