// Package preflight tests what a plan refuses because Proxmox would, on a simulated cluster with a layout.
package preflight
