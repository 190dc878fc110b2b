# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The options that several plugins share."""

from __future__ import annotations


class ModuleDocFragment:
    # Where the configuration, its variables and its state are.
    DOCUMENTATION = r"""
options:
  repo_url:
    description:
      - The git URL of the configuration, by https, ssh or a path.
      - Set exactly one of O(repo_url), O(config_dir) and O(starter).
    type: str
  repo_version:
    description:
      - The branch, tag or commit of O(repo_url).
    type: str
    default: main
  config_dir:
    description:
      - A configuration on disk, which is never written to.
    type: path
  starter:
    description:
      - Use the starter configuration that is built into the binary.
    type: bool
    default: false
  env:
    description:
      - The environment. It names the root module, the var file and the local state file.
    type: str
    default: prod
  project_dir:
    description:
      - The root module inside the configuration. The default is C(envs/ENV).
    type: str
  local_checkout:
    description:
      - Where the clone is kept. Local edits there are discarded. The default is a private cache folder.
    type: path
  var_file:
    description:
      - The private tfvars. It ranks as C(private.auto.tfvars) would, and must exist if it is named.
      - The default is C(opentofu/ENV.tfvars) beside the inventory. If that is missing, the run says so and does
        nothing.
    type: path
  variables:
    description:
      - Values of the configuration's variables, which outrank every file.
    type: dict
  required_env:
    description:
      - More environment variables that must be set.
    type: list
    elements: str
  backend:
    description:
      - Where the state is kept. The default is what the configuration declares.
      - V(pg) is the database in C(PG_CONN_STR), and V(local) is C(ENV.tfstate) in O(local_state_dir).
    type: str
    choices: [pg, local]
  local_state_dir:
    description:
      - The folder of a local state.
    type: path
    default: ~/.local/state/fleet-opentofu
  target:
    description:
      - The address of a host's VM, with C({name}) for the VM's name.
    type: str
    default: module.vm["{name}"]
"""

    # Which facts are wanted.
    FACTS = r"""
options:
  hosts:
    description:
      - The hosts whose VMs are meant. The default is the hosts that reach the task.
      - An entry is an inventory host's name, or a mapping of C(inventory_hostname) and any of C(serverHostname),
        C(ansible_host), C(network_prefix_length), C(network_gateway) and C(network_dns).
      - Any other name is taken as a VM's, and its network is not compared. An empty list never means every VM.
    type: list
    elements: raw
  outputs:
    description:
      - The only outputs to return. The default is all that are not sensitive.
    type: list
    elements: str
notes:
  - The task makes one run, on the control node, for all hosts that reach it, and every one of them gets the registered result.
    It never connects to a host.
  - Secrets come from the environment, as in C(TF_ENCRYPTION), C(TF_VAR_server_api_tokens) and C(PG_CONN_STR).
  - A relative path starts at the playbook's folder.
"""
