package main

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

func TestBadSettingsAreRefusedBeforeAnythingIsInstalledOrAsked(t *testing.T) {
	t.Parallel()
	type env = map[string]string
	required := []string{"PROXMOX_VE_ENDPOINT", "PROXMOX_VE_API_TOKEN", "NODE", "STORE", "BRIDGE", "VMIDS"}
	cases := map[string]env{
		"PROXMOX_VE_ENDPOINT is malformed":                       {"PROXMOX_VE_ENDPOINT": token},
		"PROXMOX_VE_API_TOKEN is malformed":                      {"PROXMOX_VE_API_TOKEN": secret},
		"PROXMOX_VE_INSECURE is malformed":                       {"PROXMOX_VE_INSECURE": "yes"},
		"NODE is malformed":                                      {"NODE": "pve2\npve1"},
		"STORE is malformed":                                     {"STORE": "../files"},
		"BRIDGE is malformed":                                    {"BRIDGE": "vmbr0,tag=7"},
		"VMIDS is malformed: give a range":                       {"VMIDS": "99-120"},
		"VMIDS is malformed: give the lower":                     {"VMIDS": "9909-9900"},
		"too small: it holds 1, and the check needs at least 2":  {"VMIDS": "9900-9900"},
		"too large: it holds 1001, and the check takes at most ": {"VMIDS": "9900-10900"},
	}
	none := env{}
	var all []string
	for _, name := range required {
		cases[name+" is missing"] = env{name: ""}
		none[name] = ""
		all = append(all, name+" is missing")
	}
	cases[strings.Join(all, "+")] = none
	for want, settings := range cases {
		t.Run(want, func(t *testing.T) {
			c := newCluster(t, 0)
			c.env["FLEET_TOOLS_DIR"] = filepath.Join(c.tmp, "tools")
			for name, value := range settings {
				c.env[name] = value
			}
			c.remember()
			c.make(c.command(), false, append(strings.Split(want, "+"), "For example", "INSECURE=true")...)
			c.untouched()
			if c.Requests() > 0 {
				t.Errorf("Proxmox was asked: %v", c.Counts())
			}
		})
	}
}

func TestMakeTakesSettingsAsTextAndShowsNone(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	c.remember()
	touch := fmt.Sprintf("touch '%s'", filepath.Join(c.tmp, "expanded"))
	c.env["BRIDGE"] = "$(shell " + touch + ")"
	c.make(c.command("NODE=$(shell "+touch+")", "STORE=$("+touch+")"), false,
		"NODE is malformed", "STORE is malformed", "BRIDGE is malformed")
	c.untouched()

	// A dry run prints every command line.
	c.make(c.command("--dry-run", "PROXMOX_VE_API_TOKEN="+token), true, "-provider-module")

	// No other target is given them.
	other := c.command("--eval", "other: ; @env")
	other.Args[1] = "other"
	c.make(other, true, "TMPDIR=")
}

func TestARangeInUseIsRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	c.built()
	c.AddVM(9903, "hidden")
	c.AddGuest(pvesim.Guest{VMID: lastVMID, Type: pvesim.Container, Config: map[string]string{"hostname": "ct"}})
	c.leaveVolume(9905, "local-zfs")
	c.grant(pvesim.ACL{"/vms/9903": nil})
	c.remember()
	c.make(c.command(), false, "the range is not empty", "9903, 9909", "local-zfs:vm-9905-disk-0")
	c.untouched()
	if writes := c.Writes(); len(writes) > 0 {
		t.Errorf("Proxmox was written to: %v", writes)
	}
}

func TestTheSurveyRefuses(t *testing.T) {
	t.Parallel()
	set := func(name, value string) func(*cluster) { return func(c *cluster) { c.env[name] = value } }
	fail := func(path string, status int) func(*cluster) {
		return func(c *cluster) { c.Inject(pvesim.Fault{Path: path, Status: status, Drop: status == 0, Times: 9}) }
	}
	rule := func(path string, privileges ...string) func(*cluster) {
		return func(c *cluster) { c.grant(pvesim.ACL{path: privileges}) }
	}
	for name, test := range map[string]struct {
		arrange func(*cluster)
		want    string
	}{
		"a hidden VM": {func(c *cluster) {
			c.AddVM(firstVMID, "hidden")
			c.grant(pvesim.ACL{"/vms/9900": nil})
		}, "has each of: 9900."},
		"a container":        {func(c *cluster) { c.AddGuest(pvesim.Guest{VMID: 9904, Type: pvesim.Container}) }, "9904."},
		"a volume":           {func(c *cluster) { c.leaveVolume(lastVMID, "local-zfs") }, "vm-9909-disk-0"},
		"a volume elsewhere": {func(c *cluster) { c.leaveVolume(firstVMID, "files") }, "files:9900/vm-9900-disk-0"},
		"rights that a destroy would end": {func(c *cluster) {
			c.env["VMIDS"] = "9900-9901"
			c.grant(pvesim.ACL{"/vms": nil, "/vms/9900": vmPrivileges, "/vms/9901": vmPrivileges})
		}, "on /vms."},
		"a full node":     {func(c *cluster) { c.SetNode("pve2", pvesim.NodeLayout{MemoryMB: 500}) }, "MiB of memory free"},
		"hidden volumes":  {rule("/vms/9904", "VM.Audit"), "VM.Config.Disk"},
		"a hidden store":  {rule("/storage/local-zfs", "Datastore.AllocateSpace"), "lacks Datastore.Audit"},
		"no list":         {fail("/content", http.StatusInternalServerError), "local-zfs can't be listed"},
		"an unclear 400":  {fail("/cluster/nextid", http.StatusBadRequest), "did not say whether"},
		"an unclear 500":  {fail("/cluster/nextid", http.StatusInternalServerError), "did not say whether"},
		"no answer":       {fail("/cluster/nextid", 0), "did not say whether"},
		"a wrong node":    {set("NODE", "pve9"), "Give one of: pve1, pve2"},
		"a dead node":     {func(c *cluster) { c.SetNodeDown("pve2", true) }, "NODE: pve2 "},
		"one CPU":         {func(c *cluster) { c.SetNode("pve2", pvesim.NodeLayout{CPUs: 1}) }, "has one CPU"},
		"a store of ISOs": {set("STORE", "local"), "no active store local for disk images"},
		"a small store":   {set("STORE", "small"), "less than 8 GiB free"},
		"a wrong bridge":  {set("BRIDGE", "vmbr9"), "vmbr0, vmbr1"},
		"a hidden bridge": {rule("/sdn/zones/localnetwork/vmbr1"), "no active bridge vmbr1"},
		"a wrong token":   {set("PROXMOX_VE_API_TOKEN", token+"0"), "does not accept it"},
		"no trust":        {set("PROXMOX_VE_INSECURE", ""), "PROXMOX_VE_INSECURE=true"},
		"no server":       {func(c *cluster) { c.SetDown(true) }, "Check its host and its port"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 0)
			test.arrange(c)
			c.remember()
			check := c.check()
			text := check.mask(cmp.Or(check.survey(t.Context()), os.ErrInvalid).Error())
			if !strings.Contains(text, test.want) || len(c.Writes()) > 0 {
				t.Errorf("want %q and no write; got %s\n%v", test.want, text, c.Writes())
			}
		})
	}
}

func TestTheTableNamesNeitherTheTokenNorTheHost(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	c.env["PROXMOX_VE_ENDPOINT"] = "https://pve.example.com:8006/api2/json"
	got := c.check().anonymous(`Get "https://pve.example.com:8006/UPID:fleet@pve%21ansible:": ` +
		`read tcp [2001:db8::1]:5000->192.0.2.1:8006: ` + token + " " + secret)
	want := `Get "https://(host):8006/UPID:(token):": read tcp (address)->(address): (token) (token)`
	if got != want {
		t.Errorf("got %s", got)
	}
}
