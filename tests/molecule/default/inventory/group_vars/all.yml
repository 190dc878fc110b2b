---
scratch: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
sim_file: "{{ scratch }}/simulator.json"
sim: "{{ lookup('ansible.builtin.file', sim_file) | from_json }}"

vms_starter: true # or vms_config_dir, for a configuration of your own
vms_backend: local
vms_local_state_dir: "{{ scratch }}/state"
vms_variables:
  servers:
    lab:
      endpoint: "{{ sim.endpoint }}"
      insecure: true
      default_node: pve1
  server_api_tokens:
    lab: "{{ sim.token }}"
