---
# The default scenario with its state in the empty database that PG_CONN_STR names.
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
        - --extra-vars=vms_backend=pg
  playbooks:
    create: ../default/create.yml
    converge: ../default/converge.yml
    destroy: ../default/destroy.yml

scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
