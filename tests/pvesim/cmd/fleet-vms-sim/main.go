// Command fleet-vms-sim is modules/sim under the path that users' scripts build it from.
package main

import "fleet.vms/internal/pvesim/command"

func main() { command.Main() }
