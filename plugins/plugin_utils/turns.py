# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Let the workers of one ansible-playbook take turns, and hand a result from one to the others.

The files lie in Ansible's private temporary folder, which goes when it ends. They hold results, never a request.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError

from .binary import leave_if_orphaned


@contextlib.contextmanager
def turn() -> Iterator[None]:
    """Wait until no other worker has its turn. The functions below need one."""
    with _file("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        leave_if_orphaned()
        yield


def first_does(step: str, work: Callable[[], Any]) -> Any:
    """Do the work if no worker has tried this step. Each gets its result, or its error."""
    file = _file(step)
    if not file.exists():
        # Written first, so that work which was cut short is not begun again by the next worker.
        file.write_text(json.dumps({"error": "The run for this task's hosts was cut short. Run the play again."}))
        try:
            file.write_text(json.dumps({"result": work()}))
        except AnsibleError as error:
            file.write_text(json.dumps({"error": error.message}))
    outcome = json.loads(file.read_text())
    if "error" in outcome:
        raise AnsibleError(outcome["error"])
    return outcome["result"]


def visit(place: str, host: str) -> Counter[str]:
    """Note that a host has come to a place, and return how often each host has."""
    file = _file(place)
    visitors = [*(json.loads(file.read_text()) if file.exists() else []), host]
    file.write_text(json.dumps(visitors))
    return Counter(visitors)


def path(name: str) -> str:
    """Return where the binary may keep a file of its own for as long as this ansible-playbook runs."""
    return str(_file(name))


def _file(name: str) -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, "fleet-vms-" + hashlib.sha256(name.encode()).hexdigest())
