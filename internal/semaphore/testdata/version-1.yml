---
# Every key of format version 1. Each later release must still read this file.
version: 1
url: https://semaphore.example.com
project: Fleet
prefix: prod
semaphore_vm: sem01
repository:
  url: git@git.example.com:fleet/playbooks.git
  branch: stable
  ssh_key_env: FLEET_GIT_KEY
playbook_dir: playbooks
inventory:
  path: prod/hosts.yml
  repository:
    url: https://git.example.com/fleet/inventory.git
    login: semaphore
    password_env: FLEET_GIT_TOKEN
    key: ""
variables:
  vms_repo_url: https://git.example.com/fleet/opentofu.git
  vms_max_down: 2
environment:
  NO_PROXY: .example.com
secrets:
  - TF_ENCRYPTION
  - PG_CONN_STR
drift:
  target: [web, db01]
  schedule: "0 6 * * *"
