# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Find the fleet-vms binary and put one request to it."""

from __future__ import annotations

import json
import multiprocessing
import os
import selectors
import subprocess
from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleError

COLLECTION = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
GO_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}
WATCH_SECONDS = 0.2

Progress = Callable[[str], None]


def find(env: Mapping[str, str], progress: Progress) -> str:
    """Return the binary that the user names, else the one shipped for this machine, else one built here."""
    if named := env.get("FLEET_VMS_BINARY"):
        return os.path.abspath(os.path.expanduser(named))
    machine = os.uname()
    platform = f"{machine.sysname.lower()}-{GO_ARCH.get(machine.machine, machine.machine)}"
    shipped = os.path.join(COLLECTION, "libexec", f"fleet-vms-{platform}")
    if os.path.exists(shipped):
        return shipped
    from .build import BuildError, built  # Ansible compiles a plugin's imports anew in every run.

    try:
        return built(COLLECTION, platform, env, progress)
    except BuildError as error:
        raise AnsibleError(str(error)) from None


def ask(request: Mapping[str, Any], env: Mapping[str, str], cwd: str, progress: Progress) -> dict[str, Any]:
    """Return the binary's answer. The request goes by a pipe, so that none of it reaches disk or a log."""
    binary = find(env, progress)
    line = json.dumps(request, default=_plain).encode() + b"\n"
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            [binary, "--ansible-plugin"], stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=cwd, bufsize=0
        )
    except OSError as error:
        raise AnsibleError(
            f"Cannot start {binary}: {error.strerror}. "
            "Set FLEET_VMS_BINARY to a fleet-vms for this machine, or install the collection again."
        ) from None
    try:
        output = _converse(process, line, progress)
    finally:
        # This closes the binary's stdin, which tells one that still runs to save, unlock and end.
        process.communicate()
        leave_if_orphaned()
    try:
        return dict(json.loads(output))
    except (TypeError, ValueError):
        raise AnsibleError(
            f"{binary} ended with status {process.returncode} and no result. "
            "Run the play again: it settles whatever was under way."
        ) from None


def _converse(process: subprocess.Popen[bytes], line: bytes, progress: Progress) -> bytes:
    """Send the request and relay progress, until the binary ends or Ansible dies. Return the binary's stdout."""
    stdin, stdout, stderr = (stream.fileno() for stream in (process.stdin, process.stdout, process.stderr) if stream)
    try:
        while line:
            line = line[os.write(stdin, line) :]
    except BrokenPipeError:
        pass  # The binary's answer says why it read no further.

    output, pending = bytearray(), b""
    with selectors.DefaultSelector() as selector:
        selector.register(stdout, selectors.EVENT_READ)
        selector.register(stderr, selectors.EVENT_READ)
        while selector.get_map() and not _orphaned():
            for key, _events in selector.select(WATCH_SECONDS):
                data = os.read(key.fd, 1 << 16)
                if not data:
                    selector.unregister(key.fd)
                elif key.fd == stdout:
                    output += data
                else:
                    lines, _newline, pending = (pending + data).rpartition(b"\n")
                    if lines:
                        progress(lines.decode(errors="replace"))
    return bytes(output)


def leave_if_orphaned() -> None:
    """End a worker whose ansible-playbook is gone. It would wait for ever to hand over its result."""
    if _orphaned():
        os._exit(1)


def _orphaned() -> bool:
    """Tell whether this is a worker whose ansible-playbook is gone. A SIGKILL of the parent gives no other sign."""
    parent = multiprocessing.parent_process()
    return parent is not None and parent.pid != os.getppid()


def _plain(value: object) -> object:
    """Turn what JSON does not know into what it does: a vaulted value or a date becomes its text."""
    return dict(value) if isinstance(value, Mapping) else str(value)
