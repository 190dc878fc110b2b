// Package echoes_test applies configurations that the provider reads back as something else,
// and checks that no guest is restarted for them, while every real change still arrives.
package echoes_test

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	keyOne = "ssh-ed25519 AAAA one@test"
	keyTwo = "ssh-ed25519 BBBB two@test"
)

func newFleet(t *testing.T) *testkit.Fleet {
	t.Helper()
	t.Parallel()
	return testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {}}})
}

// configure makes these resources the fleet's configuration, and empties the simulator's log.
func configure(f *testkit.Fleet, resources ...string) {
	f.WriteFile(f.ConfigDir+"/envs/prod/main.tf", testkit.OneServer+strings.Join(resources, "\n"))
	f.Sim.Reset()
}

var onOneLine = strings.NewReplacer("{ ", "{\n", " }", "\n}\n", "{}", "{}\n", "; ", "\n")

// vm returns a resource from a body that is written on one line, with semicolons between its arguments.
func vm(name, body string) string {
	return fmt.Sprintf("resource \"proxmox_virtual_environment_vm\" %q {\nname = %[1]q\nnode_name = \"pve1\"\n%s\n}",
		name, onOneLine.Replace(body))
}

func container(name, body string) string {
	body += `; unprivileged = true; disk { datastore_id = "local-zfs" }
		operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }`
	return fmt.Sprintf("resource \"proxmox_virtual_environment_container\" %q {\nnode_name = \"pve1\"\n%s\n}",
		name, onOneLine.Replace(body))
}

func keys(list ...string) string {
	return "initialization { user_account { keys = [" + strings.Join(quoted(list), ", ") + "] } }"
}

func quoted(list []string) (all []string) {
	for _, text := range list {
		all = append(all, fmt.Sprintf("%q", text))
	}
	return all
}

func felt(t *testing.T, f *testkit.Fleet, name string, want ...string) {
	t.Helper()
	if got := f.Sim.PowerActions(name); !slices.Equal(got, want) {
		t.Errorf("%s felt %q, want %q", name, got, want)
	}
}

// known are the resources whose echoes are mended.
var known = []string{
	vm("line-end", keys(keyOne+"\n")),
	vm("line-ends", keys(keyOne+"\n", "", keyTwo+"\n")),
	vm("one-text", keys("\n  "+keyOne+"\r\n\r\n"+keyTwo+"\r\n")),
	vm("no-key", keys("")),
	vm("empty-blocks", `initialization { dns {} ip_config {} user_account {} } startup {}`),
	vm("blank-values", `initialization { dns { servers = [] } user_account { username = "" } } boot_order = []`),
	vm("blank-addresses", `initialization { ip_config { ipv4 {} } ip_config { ipv4 { address = "dhcp" } ipv6 {} }
		ip_config { ipv4 { address = "" } } }`),
	vm("spaces", `initialization { file_format = "raw"; user_account { username = " admin " } } tags = ["B", "a;c"]`),
	vm("disabled", `audio_device { enabled = false } network_device { mac_address = "" }
		network_device { enabled = false }`),
	vm("no-limit", `disk { interface = "scsi0"; datastore_id = "local-zfs"; speed { read = 0 } }`),
	vm("slots", `hostpci { device = "hostpci1"; mapping = "nic" } hostpci { device = "hostpci0"; mapping = "gpu" }`),
	container("nameless", `startup {}`),
	container("blank", `initialization { ip_config { ipv4 { address = "dhcp" } ipv6 {} } ip_config {} }
		network_interface { name = "eth0" } network_interface { name = "eth1" }
		mount_point { volume = "local-zfs"; size = "4096M"; path = "/data" }`),
}

func TestKnownEchoesAreMendedWithNoWarning(t *testing.T) {
	f := newFleet(t)
	configure(f, known...)
	f.Apply("--all").OK()
	f.Sim.Reset()
	if o := f.Apply("--all").Unchanged(); strings.Contains(o.Stdout, "in vain") {
		t.Errorf("got %q", o.Warnings)
	}
	f.NoWrites()

	// Left alone, the provider plans each of them again.
	plan := f.Tofu(testkit.TofuVersions[0]).Run("plan").OK().Stdout
	if again := regexp.MustCompile(`(?m)^  # proxmox_`).FindAllString(plan, -1); len(again) != len(known) {
		t.Errorf("tofu plans %d of %d again:\n%s", len(again), len(known), plan)
	}
}

func TestOnlyARealEditOfTheKeysRestarts(t *testing.T) {
	f := newFleet(t)
	configure(f, vm("a", keys(keyOne+"\n")))
	f.Apply("--all").OK()
	hasKeys := func(want string) {
		t.Helper()
		if got, _ := url.QueryUnescape(f.Guest("a").Config["sshkeys"]); got != want {
			t.Errorf("Proxmox has the keys %q, want %q", got, want)
		}
	}

	configure(f, vm("a", keys(keyOne+"\n")+` tags = ["web"]`))
	f.Apply("--all").OK()
	felt(t, f, "a")

	both := keyOne + "\n" + keyTwo + "\n"
	configure(f, vm("a", keys(both)))
	f.Apply("--all").OK()
	f.Apply("--all").Unchanged()
	felt(t, f, "a", "stop", "start")
	hasKeys(both)

	f.Sim.Edit(f.Guest("a").VMID, func(g *pvesim.Guest) { g.Config["sshkeys"] = url.PathEscape(keyOne) })
	f.Apply("--all").OK()
	hasKeys(both)
}

func TestKeysThatOnlyTheApplyKnowsKeepThePlannedShape(t *testing.T) {
	f := newFleet(t)
	resources := func(revision int) []string {
		return []string{
			fmt.Sprintf("resource \"terraform_data\" \"keys\" {\ninput = %q\ntriggers_replace = %d\n}",
				keyOne+"\n"+keyTwo+"\n", revision),
			vm("a", "initialization { user_account { keys = [terraform_data.keys.output] } }"),
		}
	}
	configure(f, resources(1)...)
	f.Apply("--all").OK()
	configure(f, resources(2)...)
	f.Apply("--all", "--allow=terraform_data.keys:replace").OK()
	f.Apply("--all").Unchanged()
}

// The provider would take the VM's UUID away for it, and a restart would be owed.
func TestAnEmptySMBIOSBlockIsNoChange(t *testing.T) {
	f := newFleet(t)
	configure(f, vm("a", ""))
	f.Apply("--all").OK()
	configure(f, vm("a", "smbios {}"))
	f.Apply("--all").Unchanged()
	f.NoWrites()
}

// The provider would send a blank name with every later change, and Proxmox refuse them all.
func TestAContainerKeepsAHostnameThatLeavesItsConfiguration(t *testing.T) {
	f := newFleet(t)
	configure(f, container("a", `initialization { hostname = "a" }`))
	f.Apply("--all").OK()
	configure(f, container("a", ""))
	f.Apply("--all").Unchanged()
	configure(f, container("a", `initialization { dns { domain = "example.org" } }`))
	f.Apply("--all").OK()
	if got := f.Guest("a").Config["searchdomain"]; got != "example.org" {
		t.Errorf("the domain is %q", got)
	}
}
