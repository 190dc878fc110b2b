# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Read a task as another host would. Ansible fills in its templates for the worker's own host alone."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.template import Templar

Variables = Mapping[str, Any]

TEMPLATE = re.compile(r"\{[{%].*[%}]\}", re.DOTALL)

# Lookups that read variables which the template does not name.
OPAQUE_WORDS = {"template", "vars"}
RANDOM_WORDS = {"random", "shuffle", "random_choice"}
RANDOM_CALL = re.compile(r"""(\||map\(\s*\\?['"])\s*(\w+\.)*(random|shuffle)\b|\brandom_choice\b""")

# What the strategy and the loop add to a host's variables, the same for every host.
WORKER_VARIABLES = (
    "ansible_current_hosts",
    "ansible_failed_hosts",
    "ansible_search_path",
    "ansible_loop_var",
    "ansible_index_var",
)

# The environment that chooses the state, the values and the logins. The rest, such as PATH, is often meant for the
# hosts themselves, and may differ.
RUN_ENVIRONMENT = ("TF_", "PG", "AWS_", "PROXMOX_", "FLEET_VMS_")


class HostReader:
    """Reads variables, conditions and options for any host, from within one worker."""

    def __init__(self, task: Any, task_vars: Variables) -> None:
        self._task = task
        self._own = task_vars
        # Not a copy of the worker's: on ansible-core 2.16 a copy's lookups read the original's variables.
        self._templar = Templar(loader=task._loader)

    def variables_of(self, name: str, task: Any = None) -> Variables:
        """Return a host's variables as the task would see them. hostvars would miss those of the play."""
        own = self._own
        # Under delegate_to, Ansible fills a missing ansible_host in task_vars with the delegate's.
        if name == own["inventory_hostname"] and not self._task.delegate_to:
            return own
        item = {key: own[key] for key in self.loop_variables() if key in own}
        return {**fetch_variables(name, task or self._task, own), **item}

    def loop_variables(self) -> set[str]:
        """Return the names that change from one item of the task's loop to the next."""
        if self._task.loop is None:
            return set()
        return {"ansible_loop", self._own["ansible_loop_var"], self._own.get("ansible_index_var", "")}

    def holds(self, task: Any, variables: Variables) -> bool:
        """Judge a task's conditions for a host."""
        self._templar.available_variables = variables
        if hasattr(self._templar, "evaluate_conditional"):
            return all(self._templar.evaluate_conditional(condition) for condition in task.when)
        return bool(task.evaluate_conditional(self._templar, variables))

    def render(self, variables: Variables, names: Iterable[str]) -> dict[str, Any]:
        """Return those of the named variables that are set, with their templates filled in for that host."""
        values = {name: self.fill(name, variables[name], variables) for name in names if name in variables}
        return _given(values, variables)

    def fill(self, what: str, value: Any, variables: Variables) -> Any:
        """Return a value with its templates filled in for a host."""
        self._templar.available_variables = variables
        try:
            # As an entry of a mapping, so that omit is no error.
            return self._templar.template({what: value}).get(what)
        except AnsibleError as error:
            # Ansible's own message may quote the whole value, vaulted parts and all.
            missing = re.search(r"'\w+' is undefined|has no attribute '\w+'", str(error))
            why = missing[0] if missing else "a template in it fails; the debug module shows why"
            raise AnsibleError(f"Cannot read {what} of {variables['inventory_hostname']}: {why}.") from None

    @functools.cached_property
    def written(self) -> Any:
        """The task as it was written. The worker's own has been filled in for its host."""
        task = self._task
        manager = task.get_variable_manager()
        return type(task).load(task._ds, task._parent, task._role, variable_manager=manager, loader=task._loader)

    def option_layers(self, module: str) -> list[Any]:
        """Return all that gives a module its options, as written, with the weakest first."""
        defaults = {key: value for layer in self.written.module_defaults or [] for key, value in layer.items()}
        groups = [f"group/{group}" for group in self._task.get_play()._action_groups.get(module, [])]
        args = dict(self.written.args)
        whole = [args.pop(key) for key in ("_variable_params", "_raw_params") if key in args]  # args: "{{ all }}"
        return [*(defaults[key] for key in defaults if key in groups), defaults.get(module), *whole, args]

    def merged(self, what: str, layers: Iterable[Any], variables: Variables) -> dict[str, Any]:
        """Return layers of mappings as one, filled in for a host."""
        values: dict[str, Any] = {}
        for layer in layers:
            values.update(self.fill(what, layer, variables) or {})
        return _given(values, variables)

    def check_mode(self, variables: Variables) -> dict[str, Any]:
        """Return the task's check_mode for a host, by name."""
        return {"check_mode": boolean(self.fill("check_mode", self.written.check_mode, variables), strict=False)}

    def environment(self, variables: Variables) -> dict[str, Any]:
        """Return what the task's environment tells a run, for a host."""
        values = {}
        for layer in self.written.environment or []:
            if isinstance(layer, Mapping):
                values.update(self.merged("environment", [_for_the_run(layer)], variables))
            else:
                values.update(_for_the_run(self.merged("environment", [layer], variables)))
        return values


def fetch_variables(name: str, task: Any, own: Variables) -> Variables:
    """Return a host's variables at a task, given those that another host has there."""
    manager = task.get_variable_manager()
    variables = manager.get_vars(
        play=task.get_play(),
        host=manager._inventory.get_host(name),
        task=task,
        _hosts=own["ansible_play_batch"],
        _hosts_all=own["ansible_play_hosts_all"],
    )
    return {**variables, **{key: own[key] for key in WORKER_VARIABLES if key in own}}


def condition(task: Any) -> str:
    """Return a task's when in the form of a template, so that its inputs can be found. It is never filled in."""
    return "{{ " + " ".join(map(str, task.when)) + " }}"


def inputs(value: object, variables: Variables) -> set[str]:
    """Return every word in a value's templates and in theirs: all the variables that it can depend on."""
    words: set[str] = set()
    unread = [value]
    while unread:
        value = unread.pop()
        if isinstance(value, str | list | dict) and (template := TEMPLATE.search(str(value))):
            found = set(re.findall(r"\w+", template[0])) - words
            words |= found
            unread += [variables.get(word) for word in found]
    return words


def is_random(template: str, variables: Variables) -> bool:
    """Tell whether a template draws lots with no seed. A value or a key that is called random does not."""
    words = inputs(template, variables)
    if "seed" in words or not words & RANDOM_WORDS:
        return False
    values = [template, *map(variables.get, words)]
    return any(isinstance(value, str | list | dict) and RANDOM_CALL.search(str(value)) for value in values)


def may_differ(words: set[str], one: Variables, other: Variables) -> bool:
    """Tell whether templates with these inputs may come out differently. Filling them in for every host is slow."""
    if one is other:
        return False
    # Identity comes first, since comparing hostvars with itself would read every host.
    unequal = (one.get(word) is not other.get(word) and one.get(word) != other.get(word) for word in words)
    return bool(words & OPAQUE_WORDS) or any(unequal)


def _given(values: Variables, variables: Variables) -> dict[str, Any]:
    omitted = variables.get("omit")
    return {name: value for name, value in values.items() if value is not None and value != omitted}


def _for_the_run(environment: Variables) -> dict[str, Any]:
    return {name: value for name, value in environment.items() if str(name).startswith(RUN_ENVIRONMENT)}
