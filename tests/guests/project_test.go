// Package guests runs the configuration that init writes, with the real provider, the simulator and real tofu.
package guests

import (
	"fmt"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	imageURL = "https://images.example.com/noble-server-cloudimg-amd64.img"
	key      = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ada@example.com"
	usual    = `image = "` + imageURL + `", ssh_keys = ["` + key + `"], gateway = "192.0.2.1",
		container_image = "local:vztmpl/debian.tar.zst"`
)

// project is a Fleet with the general configuration.
type project struct {
	*testkit.Fleet
	t *testing.T
}

func newProject(t *testing.T, layout *pvesim.Layout) project {
	t.Helper()
	t.Parallel()
	files := testkit.GeneralConfig(t)
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: files, Sim: pvesim.Options{Layout: layout}})
	f.Env["FLEET_VMS_PROJECT_DIR"] = "envs/prod"
	f.Env["PROXMOX_VE_API_TOKEN"] = f.Sim.Token()
	f.Env["PROXMOX_VE_INSECURE"] = "true"
	return project{f, t}
}

// write sets the tfvars to the contents of defaults and of guests.
func (p project) write(defaults, guests string) {
	p.WriteVarFile(fmt.Sprintf("endpoint = %q\ndefaults = {\n%s\n}\nguests = {\n%s\n}\n",
		p.Sim.Endpoint(), defaults, guests))
}

func (p project) addTemplate(vmid int, name string, drives map[string]string) {
	drives["name"], drives["template"], drives["net0"] = name, "1", "virtio,bridge=vmbr0"
	p.Sim.AddGuest(pvesim.Guest{VMID: vmid, Node: "pve1", Config: drives})
}

// has fails the test unless a guest's option holds each of some texts.
func (p project) has(name, option string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		if got := p.Guest(name).Config[option]; !strings.Contains(got, text) {
			p.t.Errorf("%s has %s = %q, which lacks %q", name, option, got, text)
		}
	}
}

// areOn fails the test unless each guest is on its node.
func (p project) areOn(nodes map[string]string) {
	p.t.Helper()
	for name, node := range nodes {
		if got := p.Guest(name).Node; got != node {
			p.t.Errorf("%s is on %s, want %s", name, got, node)
		}
	}
}

func (p project) downloads() (count int) {
	for _, write := range p.Sim.Writes() {
		if strings.HasSuffix(write.Path, "/download-url") {
			count++
		}
	}
	return count
}

func says(t *testing.T, o *testkit.Outcome, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(o.Stdout+o.Stderr, text) {
			t.Errorf("the output lacks %q:\n%s", text, o)
		}
	}
}
