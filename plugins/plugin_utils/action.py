# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the action plugins share: gather the play's hosts and put one request to the binary."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from .binary import ask

Variables = Mapping[str, Any]

HOST_VARIABLES = ("inventory_hostname", "serverHostname", "ansible_host", "network_prefix_length", "network_gateway", "network_dns")


class FleetAction(ActionBase):
    """Runs once, on the control node, for all the hosts of a batch. It never connects to one."""

    BYPASS_HOST_LOOP = True
    _requires_connection = False
    _supports_check_mode = True

    task_vars: Variables

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        self.task_vars = task_vars or {}
        self._task.run_once = True  # Else only the first host would get the registered result.
        return {**super().run(tmp, task_vars), **self.answer()}

    def answer(self) -> dict[str, Any]:
        """Return the task's result."""
        raise NotImplementedError

    def ask(self, caller: str, options: Variables, **context: object) -> dict[str, Any]:
        """Return the binary's answer to options, in the task's environment."""
        task_env: dict[str, Any] = {}
        self._compute_environment_string(task_env)
        # Not templated: it holds the task's message, which is anyone's free text.
        semaphore = self.task_vars.get("semaphore_vars")
        request = {
            "caller": caller,
            "options": options,
            "check": bool(self._task.check_mode),
            "inventory_dir": self.task_vars.get("inventory_dir"),
            "serial": len(self.task_vars["ansible_play_batch"]) < len(self.task_vars["ansible_play_hosts"]),
            "semaphore": semaphore.get("task_details") if isinstance(semaphore, Mapping) else None,
            **context,
        }
        # Templating turns JSON text, as in TF_VAR_server_api_tokens, into a mapping. This turns it back.
        env = {**os.environ, **{str(name): json.dumps(value) if isinstance(value, dict | list) else str(value) for name, value in task_env.items()}}
        return ask(request, env, self._loader.get_basedir(), self.say)

    def say(self, text: str, color: str | None = None) -> None:
        """Print text in the play's log now, but never into a stream of JSON."""
        if not self._task.no_log:
            self._display.display(text, color=color, stderr="json" in constants.DEFAULT_STDOUT_CALLBACK)

    def with_hosts(self, options: Variables) -> dict[str, Any]:
        """Return a module's options with the inventory's variables in place of each host's name."""
        hosts = options.get("hosts")
        if "hosts" not in options:
            hosts = [self.describe(variables) for variables in self.batch().values()]
        elif isinstance(hosts, str) and hosts.lstrip().startswith("["):
            hosts = self._loader.load(hosts)
        elif isinstance(hosts, str):
            hosts = [name.strip() for name in hosts.split(",")]
        if isinstance(hosts, list):
            known = set(self.task_vars["groups"]["all"])
            hosts = [self.describe(self.variables_of(host)) if isinstance(host, str) and host in known else host for host in hosts]
        return {**options, "hosts": hosts}

    def batch(self) -> dict[str, Variables]:
        """Return the variables of each host in the batch for which the conditions of the task and of its includes hold."""
        first = self.task_vars["inventory_hostname"]
        hosts = {name: self.variables_of(name) for name in self.task_vars["ansible_play_batch"]}
        guarded = [include for include in self.includes() if include.when]
        if len(hosts) > 1 and not all(self._holds(include, self.task_vars) for include in guarded):
            raise AnsibleError(
                f"The when of an include let {first} in, but is false by now, so it does not tell which hosts are meant. Choose them with hosts or --limit."
            )
        return {name: variables for name, variables in hosts.items() if name == first or all(self._holds(task, variables) for task in (*guarded, self._task))}

    def includes(self) -> Iterator[Any]:
        """Yield each include_role and include_tasks that led to this task. It inherits none of their keywords."""
        parent = self._task
        while (parent := parent._parent) is not None:
            if not getattr(parent, "statically_loaded", True):
                yield parent

    def describe(self, variables: Variables) -> dict[str, Any]:
        """Return what the binary needs to know of one host."""
        return self.render(variables, HOST_VARIABLES)

    def variables_of(self, name: str) -> Variables:
        """Return a host's variables as this task would see them. hostvars would miss those of the play."""
        # Under delegate_to, Ansible fills a missing ansible_host in task_vars with the delegate's.
        if name == self.task_vars["inventory_hostname"] and not self._task.delegate_to:
            return self.task_vars
        manager = self._task.get_variable_manager()
        variables: Variables = manager.get_vars(
            play=self._task.get_play(),
            host=manager._inventory.get_host(name),
            task=self._task,
            _hosts=self.task_vars["ansible_play_batch"],
            _hosts_all=self.task_vars["ansible_play_hosts_all"],
        )
        loop_var = self.task_vars.get("ansible_loop_var", "")
        return {**variables, loop_var: self.task_vars[loop_var]} if loop_var in self.task_vars else variables

    def render(self, variables: Variables, names: Iterable[str]) -> dict[str, Any]:
        """Return those of the named variables that are set, with their templates filled in for that host."""
        self._host_templar.available_variables = variables
        values = {}
        for name in filter(variables.__contains__, names):
            try:
                values[name] = self._host_templar.template(variables[name])
            except AnsibleError as error:
                # Ansible's own message may quote the whole value, vaulted parts and all.
                missing = re.search(r"'\w+' is undefined|has no attribute '\w+'", str(error))
                why = missing[0] if missing else "a template in it fails; the debug module shows why"
                raise AnsibleError(f"Cannot read {name} of {variables['inventory_hostname']}: {why}.") from None
        omitted = variables.get("omit")
        return {name: value for name, value in values.items() if value is not None and value != omitted}

    def _holds(self, task: Any, variables: Variables) -> bool:
        """Ansible judges the condition of a task that runs once for its first host alone; this judges it for another."""
        templar = self._host_templar
        templar.available_variables = variables
        if hasattr(templar, "evaluate_conditional"):
            return all(templar.evaluate_conditional(condition) for condition in task.when)
        return bool(task.evaluate_conditional(templar, variables))

    @functools.cached_property
    def _host_templar(self) -> Any:
        return self._templar.copy_with_new_env()
