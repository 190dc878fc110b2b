# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the modules share: their options, as all the hosts at the task give them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError

from .action import BATCH_OPTIONS, FleetAction
from .binary import COLLECTION
from .marks import PROJECT_FILE
from .party import Party
from .reader import Variables

ROLE_DEFAULTS = os.path.join(COLLECTION, "roles", "vms", "defaults", "main.yml")
SOURCES = {"repo_url", "config_dir", "starter"}


class ModuleAction(FleetAction):
    """Of a module's options, only hosts and allow may differ by host."""

    NAME: str
    TAKES_HOSTS = True
    PLANS = False

    def answer(self, party: Party) -> dict[str, Any]:
        options = dict(self._task.args)
        if self.TAKES_HOSTS and "hosts" not in options and self.hides_hosts(party):
            party = self._whole_batch()
        own = self._own_options(party)
        if not self.TAKES_HOSTS:
            return self.ask(
                self.NAME, party, options, consents=[{"allow": given.get("allow")} for given in own.values()]
            )

        batch = self._hosts_and_consents(party, own)
        whole = self.whole_play(party, options) if self.PLANS else {}
        options["hosts"] = batch["hosts"]
        return self.ask(self.NAME, party, options, consents=batch["consents"], whole_play=whole)

    def scope(self, party: Party) -> dict[str, Any]:
        return self._hosts_and_consents(party, self._own_options(party, but=BATCH_OPTIONS))

    def _hosts_and_consents(self, party: Party, own: dict[str, dict[str, Any]]) -> dict[str, Any]:
        options = self._task.args
        if not own and "hosts" in options:
            return {"hosts": self._described(options["hosts"]), "consents": []}
        hosts = {name: self._hosts_of(party, name, own.get(name, options)) for name in party.hosts}
        consents = [{"hosts": hosts[name], "allow": given.get("allow")} for name, given in own.items()]
        return {"hosts": [host for theirs in hosts.values() for host in theirs], "consents": consents}

    def ask(self, caller: str, party: Party, options: Variables, **context: object) -> dict[str, Any]:
        """In a project, a task that names no configuration works on the same one as the role."""
        if PROJECT_FILE in party.first and not SOURCES & set(options):
            context["project"] = self._role_settings(party)
        return super().ask(caller, party, options, **context)

    def _role_settings(self, party: Party) -> dict[str, Any]:
        """Return the role's variables that are set, without vms_. Refuse those that differ by host."""
        names = [name for name in self._loader.load_from_file(ROLE_DEFAULTS) if name != "vms_allow"]
        suspects = party.unlike_first([party.first.get(name) for name in names], names)
        party.agree(suspects, lambda variables: self.reader.render(variables, names))
        return {name.removeprefix("vms_"): value for name, value in self.reader.render(party.first, names).items()}

    def _whole_batch(self) -> Party:
        """Return the hosts for which an include with run_once stands."""
        if not self.dispatch.is_on_every_path():
            raise AnsibleError(
                f"An include with run_once hides which hosts fleet.vms.{self.NAME} is meant for. "
                "Remove run_once, or name them in the option hosts."
            )
        self._task.run_once = True
        return self.party(dict.fromkeys(self.task_vars["ansible_play_batch"], self._task))

    def _own_options(self, party: Party, but: tuple[str, ...] = ()) -> dict[str, dict[str, Any]]:
        """Return each host's options, or nothing if all have the same. Those in `but` are left out."""
        if len(party.hosts) == 1:
            return {}
        layers = [
            {name: value for name, value in layer.items() if name not in but} if isinstance(layer, Mapping) else layer
            for layer in self.reader.option_layers(f"fleet.vms.{self.NAME}")
        ]
        return party.agree(
            party.unlike_first(layers),
            lambda variables: self.reader.merged("the options", layers, variables),
            # With run_once, the first host's hosts may be all that is meant.
            but=("allow",) if self.is_once(self.reader.written) else ("hosts", "allow"),
        )

    def _hosts_of(self, party: Party, name: str, options: dict[str, Any]) -> list[Any]:
        """Return the hosts that one host's options ask for. By default that is the host itself."""
        if "hosts" not in options:
            return [self.describe(party.hosts[name])]
        hosts = self._described(options["hosts"])
        return hosts if isinstance(hosts, list) else [hosts]

    def _described(self, hosts: Any) -> Any:
        """Return the option hosts with the inventory's variables in place of each host's name."""
        if isinstance(hosts, str) and hosts.lstrip().startswith("["):
            hosts = self._loader.load(hosts)
        elif isinstance(hosts, str):
            hosts = [name.strip() for name in hosts.split(",")]
        if not isinstance(hosts, list):
            return hosts
        known = set(self.task_vars["groups"]["all"])
        return [
            self.describe(self.reader.variables_of(host)) if isinstance(host, str) and host in known else host
            for host in hosts
        ]
