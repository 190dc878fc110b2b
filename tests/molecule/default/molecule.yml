---
# Copy this folder to test your own role on top of fleet.vms.vms, with no Proxmox.
# It needs fleet-vms-sim on PATH. The state is a file in molecule's own scratch folder.
prerun: false
dependency:
  enabled: false

ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory/hosts.yml
  env:
    TF_ENCRYPTION: |
      key_provider "pbkdf2" "main" {
        passphrase = "guards nothing but a simulation"
      }
      method "aes_gcm" "main" {
        keys = key_provider.pbkdf2.main
      }
      state {
        method = method.aes_gcm.main
      }
      plan {
        method = method.aes_gcm.main
      }

scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
