---
# The Semaphore project that `fleet-vms semaphore setup` makes. Fill in the blanks.
# Nothing secret goes in here: secrets are named, and read from the environment.
version: 1

url: ""  # Semaphore's address; the API token comes from SEMAPHORE_API_TOKEN
project: Fleet
semaphore_vm: ""  # the VM that Semaphore lives on, which is changed last; [] if it lives on none

repository:  # the repo that holds this file
  url: ""
  branch: main
  # ssh_key_env: FLEET_GIT_KEY  # the variable that holds its private key
playbook_dir: "."

inventory:
  path: ""  # within its repo; opentofu/prod.tfvars lies beside it
  # repository:  # if that is another repo
  #   url: git@git.example.com:fleet/inventory.git
  #   ssh_key_env: FLEET_GIT_KEY

variables: {}  # for the role, if the inventory does not set them: vms_repo_url, ...
environment: {}  # environment variables that are not secret
secrets:
  - TF_ENCRYPTION
  - TF_VAR_server_api_tokens
  - PG_CONN_STR

drift:
  target: all
  schedule: "0 6 * * *"
