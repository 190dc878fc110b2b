# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""ansible-test with the checkers that are installed beside it, where it would download each with pip.

A check still gets an environment of its own, with only the packages that it asks for. Their versions may differ from its pins.
"""

from __future__ import annotations

import re
from importlib import metadata
from pathlib import Path
from typing import Any

from ansible_test._internal.commands import sanity
from ansible_test._util.target.cli.ansible_test_cli_stub import main


def link_packages(_args: Any, python: Any, commands: list[Any], _connection: Any) -> None:
    """Stand in for ansible-test's run_pip. A package that is missing fails the check that imports it."""
    target = Path(python.path).parent.parent / "lib" / f"python{python.version}" / "site-packages"
    lists = [text for command in commands for _path, text in getattr(command, "requirements", [])]
    for name in re.findall(r"^([\w-]+)==", "\n".join(lists), re.MULTILINE):
        for package in metadata.distributions(name=name):
            for top in {file.parts[0] for file in package.files or []} - {"..", "__pycache__"}:
                (target / top).symlink_to(str(package.locate_file(top)))


if __name__ == "__main__":
    sanity.run_pip = link_packages
    main()
