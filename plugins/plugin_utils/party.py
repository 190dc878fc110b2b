# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The hosts that one run serves, and what they must agree on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleError

from .reader import Variables, inputs, may_differ


class Party:
    """The hosts that reach a task together, each with its variables, in the play's order."""

    def __init__(self, hosts: Mapping[str, Variables], *, serial: bool, more_batches: bool) -> None:
        self.hosts = hosts
        self.serial = serial  # other hosts of the play get a run of their own
        self.more_batches = more_batches  # and one of those is still to come
        self.first = next(iter(hosts.values()))

    def unlike_first(self, written: object, names: Iterable[str] = ()) -> list[str]:
        """Return the hosts for which a value's templates, or the named variables, may not be the first host's."""
        if len(self.hosts) == 1:
            return []
        words = inputs(written, self.first) | set(names)
        return [host for host, variables in self.hosts.items() if may_differ(words, self.first, variables)]

    def agree(
        self, suspects: list[str], read: Callable[[Variables], dict[str, Any]], but: Iterable[str] = ()
    ) -> dict[str, dict[str, Any]]:
        """Refuse unless the suspects read the first host's values.

        The names in `but` may differ. If one does, return every host's values.
        """
        if not suspects:
            return {}
        ours = read(self.first)
        own = {}
        for host in suspects:
            theirs = read(self.hosts[host])
            differing = {name for name in (*ours, *theirs) if ours.get(name) != theirs.get(name)}
            if refused := sorted(differing.difference(but)):
                raise AnsibleError(
                    f"{self.first['inventory_hostname']} and {host} differ in {', '.join(refused)}, "
                    "but one run serves all hosts of a play. Give them the same value, or a play each."
                )
            if differing:
                own[host] = theirs
        return {host: own.get(host, ours) for host in self.hosts} if own else {}
