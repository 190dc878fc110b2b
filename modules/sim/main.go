// Command sim is fleet-vms-sim, a simulated Proxmox VE cluster on loopback.
package main

import "fleet.vms/internal/pvesim/command"

func main() { command.Main() }
