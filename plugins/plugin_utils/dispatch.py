# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which hosts Ansible has brought to a task, and which are still to come.

No variable tells that: ansible_play_batch has the healthy hosts in a rescue, and lacks the failed ones in an always.
Only the strategy's loop knows. A worker is a fork of that loop, so its frames are on the stack of both processes, and
this file alone reads them. Where they are missing, as under the free strategy, each host is taken to come alone.
"""

from __future__ import annotations

import hashlib
import inspect
import uuid
from collections.abc import Iterator, Mapping, Set
from typing import Any, ClassVar

from ansible import constants
from ansible.errors import AnsibleError
from ansible.playbook.handler import Handler

from .reader import RANDOM_WORDS, HostReader, condition, fetch_variables, inputs, may_differ


class OnceIfAllCome:
    """A value for BYPASS_HOST_LOOP, which the strategy reads just before it starts a host's worker.

    One worker is cheap, but Ansible then takes the first host's condition and loop for everyone's, and gives its
    result and its failure to the whole batch. That is right only if the whole batch is here, and all are alike.
    """

    def __get__(self, instance: object, action: Any) -> bool:
        strategy = _strategy()
        if strategy is None:
            return False
        _Round.follow(strategy["host_tasks"])
        task = strategy["task"]
        if task._uuid not in _Round.once:
            tasks = _tasks_by_host(strategy, task)
            all_come = len(tasks) == len(strategy["hosts_left"])
            _Round.once[task._uuid] = all_come and task.loop is None and _holds_for_all(strategy, tasks, action.FACTS)
        return _Round.once[task._uuid]


def _holds_for_all(strategy: Mapping[str, Any], tasks: Mapping[str, Any], facts: Set[str]) -> bool:
    """Tell whether a task's when is sure to hold for all hosts, even once the facts are set."""
    task = strategy["task"]
    if any(theirs is not task and theirs.when != task.when for theirs in tasks.values()):
        return False
    if not task.when:
        return True
    own = strategy["task_vars"]
    try:
        words = inputs(condition(task), own)
        # A task that is skipped once would register that for its first host alone.
        if words & (facts | RANDOM_WORDS) or not HostReader(task, own).holds(task, own):
            return False
        return not any(may_differ(words, own, fetch_variables(name, theirs, own)) for name, theirs in tasks.items())
    except AnsibleError:
        return False  # This is Ansible's main process. A worker will meet the same error, and fail its host alone.


class Dispatch:
    """How the task came to this worker."""

    def __init__(self, task: Any, task_vars: Mapping[str, Any]) -> None:
        self.host: str = task_vars["inventory_hostname"]
        self._task = task
        self._live = set(task_vars["ansible_play_hosts"])
        self._strategy = _strategy()
        self.in_step = self._strategy is not None  # the hosts come to a task together
        self.once = self._strategy is not None and bool(self._strategy["run_once"])  # the others get no worker

    def tasks(self) -> dict[str, Any]:
        """Return each host that is at this task, with its copy of the task. Their conditions are yet to be judged."""
        if self._strategy is None:
            return {self.host: self._task}
        # A host with a result was skipped or has failed, and its condition may read that result by now.
        done = {(getattr(result, "host", None) or result._host).name for result in self._strategy["results"]}
        tasks = _tasks_by_host(self._strategy, self._task)
        return {name: task for name, task in tasks.items() if name not in done}

    def step(self) -> str:
        """Name this item of this pass through the task. All its workers get the same name, and no others do."""
        loop = _frame("_run_loop", "item_index")
        return f"{_Round.name}-{self._task._uuid}-{loop['item_index'] if loop else 0}"

    def play(self) -> str:
        """Name the play. Its batches share its id, and each ansible-playbook has a temporary folder of its own."""
        return hashlib.sha256(f"{constants.DEFAULT_LOCAL_TMP} {self._task.get_play()._uuid}".encode()).hexdigest()[:32]

    def other_batches(self) -> tuple[bool, bool]:
        """Tell whether the play has an earlier batch, and a later one, with a host that has not failed."""
        playbook = _frame("run", "batches")
        if playbook is None:  # an ad hoc command
            return False, False
        batches = playbook["batches"]
        here = batches.index(playbook["batch"])
        live = [any(host.name in self._live for host in batch) for batch in batches]
        return any(live[:here]), any(live[here + 1 :])

    def includes(self) -> list[Any]:
        """Return each include_role and include_tasks that led to the task. It inherits none of their keywords."""
        return [parent for parent in self._parents() if not getattr(parent, "statically_loaded", True)]

    def is_on_every_path(self) -> bool:
        """Tell whether any host that has not failed would come here, but for the run_once of the one include."""
        first, *more = self.includes()
        if more or first.when or first.loop is not None or isinstance(first, Handler):
            return False
        return not any(getattr(parent, "rescue", None) or getattr(parent, "always", None) for parent in self._parents())

    def _parents(self) -> Iterator[Any]:
        parent = self._task
        while (parent := parent._parent) is not None:
            yield parent


class _Round:
    """Names each turn of the strategy's loop, before it forks. A handler has the same id each time that it runs."""

    name = ""
    once: ClassVar[dict[str, bool]] = {}  # by task, since all hosts of a round must get the same answer
    _host_tasks: object = None

    @classmethod
    def follow(cls, host_tasks: object) -> None:
        if host_tasks is not cls._host_tasks:
            cls._host_tasks = host_tasks
            cls.once.clear()
            cls.name = uuid.uuid4().hex


def _tasks_by_host(strategy: Mapping[str, Any], task: Any) -> dict[str, Any]:
    # ansible-core 2.16 also lists the hosts that wait with a noop, and those that have been through the role before.
    been_through = {}
    if task._role and not task._role._metadata.allow_duplicates and not isinstance(task, Handler):
        been_through = strategy["self"]._get_cached_role(task, strategy["iterator"]._play)._completed
    return {
        host.name: theirs
        for host, theirs in strategy["host_tasks"]
        if theirs is not None and theirs._uuid == task._uuid and host.name not in been_through
    }


def _strategy() -> Mapping[str, Any] | None:
    return _frame("run", "host_tasks")


def _frame(function: str, variable: str) -> Mapping[str, Any] | None:
    """Return the local variables of the nearest caller of that name that has that variable."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == function and variable in frame.f_locals:
            return frame.f_locals
        frame = frame.f_back
    return None
