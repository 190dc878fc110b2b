---
# A misspelt field would detach a data disk. The plan is refused, each time, and nothing is written.
# TF_ENCRYPTION comes from the environment.
prerun: false
dependency:
  enabled: false

ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/../default/inventory/hosts.yml
  playbooks:
    create: ../default/create.yml
    prepare: ../default/converge.yml
    destroy: ../default/destroy.yml

scenario:
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
