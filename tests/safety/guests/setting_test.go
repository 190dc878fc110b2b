// Package guests tests the guards and the facts on configurations that have nothing of the starter.
package guests

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/report"
	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

const (
	vmType        = "proxmox_virtual_environment_vm"
	containerType = "proxmox_virtual_environment_container"
	template      = 9000 // on vmbr0, with an agent
	otherTemplate = 9001 // on vmbr1
)

// setting is a configuration of its owner's, with no var.vms and an empty tfvars.
type setting struct{ *testkit.Fleet }

func newSetting(t *testing.T, options pvesim.Options, providerSettings ...string) setting {
	t.Helper()
	f := testkit.NewFleet(t, testkit.FleetOptions{Sim: options, Config: fstest.MapFS{"envs/prod/main.tf": {}}})
	f.WriteVarFile("\n")
	f.Env["PROXMOX_VE_ENDPOINT"], f.Env["PROXMOX_VE_API_TOKEN"] = f.Sim.Endpoint(), f.Sim.Token()
	s := setting{f}
	s.write("versions.tf", `terraform {;required_providers {;proxmox = { source = "bpg/proxmox" };};}`,
		`provider "proxmox" {;insecure = true`, strings.Join(providerSettings, ";"), "}")
	for vmid, bridge := range map[int]string{template: "vmbr0", otherTemplate: "vmbr1"} {
		f.Sim.AddGuest(pvesim.Guest{VMID: vmid, Config: map[string]string{
			"template": "1", "agent": "1", "scsi0": "local-zfs:4", "net0": "virtio,bridge=" + bridge,
		}})
	}
	return s
}

// write makes a file of the root module. A semicolon stands for a line's end.
func (s setting) write(name string, lines ...string) {
	s.WriteFile(filepath.Join("config", "envs", "prod", name), strings.ReplaceAll(strings.Join(lines, ";"), ";", "\n"))
}

func (s setting) configure(blocks ...string) { s.write("main.tf", blocks...) }

func resource(typ, name string, arguments ...string) string {
	return fmt.Sprintf("resource %q %q {;%s;}", typ, name, strings.Join(arguments, ";"))
}

func vm(name string, arguments ...string) string {
	return resource(vmType, name, fmt.Sprintf(`name = %q;node_name = "pve1";stop_on_destroy = true`, name), strings.Join(arguments, ";"))
}

func container(name, address string, arguments ...string) string {
	return resource(containerType, name, `node_name = "pve1";unprivileged = true`,
		`disk {;datastore_id = "local-zfs";size = 4;};network_interface { name = "veth0" }`,
		fmt.Sprintf(`operating_system { template_file_id = %q }`, pvesim.ContainerTemplate),
		fmt.Sprintf(`initialization {;hostname = %q;%s;}`, name, ipConfig(address)), strings.Join(arguments, ";"))
}

func card(arguments string) string { return "network_device {;" + arguments + ";}" }

func cloneOf(vmid int) string { return fmt.Sprintf("clone { vm_id = %d }", vmid) }

func ipConfig(address string) string {
	family := "ipv4"
	if strings.Contains(address, ":") {
		family = "ipv6"
	}
	return fmt.Sprintf("ip_config {;%s { address = %q };}", family, address)
}

// at gives each card its address.
func at(addresses ...string) string {
	text := `initialization {;datastore_id = "local-zfs";`
	for _, address := range addresses {
		text += ipConfig(address) + ";"
	}
	return text + "}"
}

func has(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("want %q in:\n%s", word, text)
		}
	}
}

func asJSON(v any) string {
	text, _ := json.Marshal(v) //nolint:errchkjson // It is part of a result.
	return string(text)
}

func addressOf(g *report.Guest) string {
	if g == nil || g.Address == nil {
		return ""
	}
	return *g.Address
}

// lease is the address that the simulator gives a card with none of its own.
func (s setting) lease(name string) string {
	return fmt.Sprintf("198.51.100.%d", 1+s.Guest(name).VMID%254)
}
