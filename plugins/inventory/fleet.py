# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""An inventory made from the configuration and the state."""

from __future__ import annotations

DOCUMENTATION = r"""
name: fleet
short_description: Hosts and their networks from the configuration, with node and VMID from the state
version_added: 0.1.0
description:
  - Makes a host of each VM and container in the configuration, but of no template, so that an address is typed once.
  - Sets C(ansible_host), C(ansible_user), C(network_prefix_length), C(network_gateway), C(network_dns), C(vms_name),
    C(vms_vm) and C(vms_guest).
  - Puts each host in the groups C(server_NAME), C(node_NAME) and C(tag_NAME). The server is the provider's key or
    alias, and a character that a group's name cannot hold becomes C(_).
  - It takes no lock, writes nothing, and does not ask Proxmox. So a C(count) or C(for_each) that needs a data source
    gives its hosts only once a run has stored that, and a C(proxmox_cloned_vm) or C(proxmox_vm) has no lease here.
  - Outside a project file, only a guest that is found by its name gets C(ansible_user).
  - It is set up by a YAML file. A relative path in that file starts at its folder.
  - A file whose name ends in C(fleet-vms.yml) is a project file. It also takes the other settings of the role
    C(fleet.vms.vms), without C(vms_), and hands them all to the role as inventory variables.
author: The fleet.vms contributors (!UNKNOWN)
extends_documentation_fragment:
  - fleet.vms.options
  - fleet.vms.options.inventory
  - constructed
options:
  plugin:
    description: Marks the file as this plugin's.
    type: str
    required: true
    choices: [fleet.vms.fleet]
"""

EXAMPLES = r"""
# fleet-vms.yml, with the tfvars in opentofu/prod.tfvars beside it
plugin: fleet.vms.fleet
starter: true
backend: local
compose:
  proxmox_vmid: vms_guest.vm_id
groups:
  unmade: vms_guest.vm_id is none
keyed_groups:
  - key: network_gateway
    prefix: gateway
"""

import os
from typing import Any

from ansible import context
from ansible.errors import AnsibleError, AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Constructable
from ansible.utils.unsafe_proxy import wrap_var
from ansible.vars.plugins import get_vars_from_inventory_sources

from ..plugin_utils.binary import ask
from ..plugin_utils.marks import ADDRESS_MARK, PROJECT_FILE, PROJECT_RULES

# These options are Ansible's; the binary reads and checks the rest.
ANSIBLE_OPTIONS = ("plugin", "compose", "groups", "keyed_groups", "use_extra_vars", "leading_separator")


class InventoryModule(BaseInventoryPlugin, Constructable):
    NAME = "fleet.vms.fleet"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith((".yml", ".yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        config = self._read_config_data(path)
        settings = {name: value for name, value in config.items() if name not in ANSIBLE_OPTIONS}
        if "rules" in settings:
            settings["rules"] = wrap_var(settings["rules"])  # Their text is no template, as on the command line.
        source = os.path.abspath(path)
        folder = os.path.dirname(source)
        options = self.templar.template(settings)
        request = {"caller": "inventory", "options": options, "inventory_dir": folder, "source": source}
        # Progress stays out of stdout unless asked for, since ansible-inventory prints its JSON there.
        answer = ask(request, os.environ, folder, self.display.vvv)
        for warning in answer["warnings"]:
            self.display.warning(warning)
        if answer["failed"] and answer.get("project"):
            # Ansible would catch an error, bury it under those of its other parsers, and by default end green.
            self.display.error(answer["msg"].removeprefix("Error: "), wrap_text=False)
            raise SystemExit(1)
        if answer["failed"]:
            raise AnsibleParserError(answer["msg"])
        if answer.get("project"):
            self._hand_to_role(source, {**settings, **wrap_var(answer["project"]["paths"])})
        if not answer["hosts"]:
            self.display.warning(f"{path} gives no hosts. {answer['msg']}")
        group_vars = GroupVars(loader, source)
        for host in answer["hosts"]:
            variables = wrap_var(host["vars"])
            self._add(host["name"], variables, host["groups"], but=[*host["yielding"], ADDRESS_MARK])
            self._add_unless_set(host["name"], variables, host["yielding"], group_vars)

    def _hand_to_role(self, source: str, settings: dict[str, Any]) -> None:
        """Set the role's variables on the group all, where any group_vars or play outranks them."""
        other = self.inventory.groups["all"].vars.get(PROJECT_FILE, source)
        if other != source:
            raise AnsibleParserError(f"{other} and {source} are both project files. Give each a run of its own.")
        self.inventory.set_variable("all", PROJECT_FILE, wrap_var(source))
        if "rules" in settings:
            self.inventory.set_variable("all", PROJECT_RULES, settings["rules"])
        for name, value in settings.items():
            self.inventory.set_variable("all", f"vms_{name}", value)

    def _add(self, name: str, variables: dict[str, Any], groups: list[str], but: list[str]) -> None:
        self.inventory.add_host(name)
        for variable, value in variables.items():
            if variable not in but:
                self.inventory.set_variable(name, variable, value)
        for group in groups:
            self.inventory.add_child(self.inventory.add_group(group), name)
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, name, strict=strict)
        self._add_host_to_composed_groups(self.get_option("groups"), variables, name, strict=strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), variables, name, strict=strict)

    def _add_unless_set(self, name: str, variables: dict[str, Any], names: list[str], group_vars: GroupVars) -> None:
        """Set the variables that give way to the user's own. As a host's, they would outrank those of any group."""
        host = self.inventory.get_host(name)
        groups = [self.inventory.groups["all"], *host.get_groups()]
        for variable in names:
            ours = [variable, ADDRESS_MARK] if variable == "ansible_host" else [variable]
            ours = [key for key in ours if key in variables]
            if ours and variable not in host.vars and not any(group_vars.has(group, variable) for group in groups):
                for key in ours:
                    self.inventory.set_variable(name, key, variables[key])


class GroupVars:
    """The variables of groups, from the inventories so far and the group_vars beside any inventory or playbook."""

    def __init__(self, loader: Any, source: str) -> None:
        self._loader = loader
        # Only ansible-playbook has a list of files in args.
        given = [context.CLIARGS.get(key) for key in ("inventory", "args")]
        paths = [os.path.abspath(path) for paths in given if isinstance(paths, tuple) for path in paths]
        self._sources = [source, *filter(os.path.exists, paths)]
        self._names: dict[str, set[str]] = {}

    def has(self, group: Any, variable: str) -> bool:
        if group.name not in self._names:
            try:
                found = get_vars_from_inventory_sources(self._loader, self._sources, [group], "all")
            except AnsibleError:  # such as a vault with no password, which Ansible tells of if the run needs it
                found = {}
            self._names[group.name] = set(found)
        return variable in group.vars or variable in self._names[group.name]
