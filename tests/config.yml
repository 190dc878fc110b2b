---
# For ansible-test. The modules are documentation for action plugins, so they never run on a managed host's Python.
modules:
  python_requires: controller
