---
cores: 2
memory_mb: 2048
balloon_mb: 0
cpu_type: x86-64-v2-AES
numa: true
bridge: vmbr0
on_boot: true
started: true
dns_servers: []
tags: []
agent_timeout: 5m
os_disk_gb: 20
docker_disk_gb: 40
extra_disks: {}
