package guests

import (
	"strconv"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func haEntry(name string, arguments ...string) string {
	return resource("proxmox_haresource", name, `resource_id = "vm:${`+vmType+`.`+name+`.vm_id}"`, strings.Join(arguments, ";"))
}

func notesOn(o *testkit.Outcome, address string) string {
	for _, c := range o.Changes {
		if c.Address == address {
			return strings.Join(c.Notes, "\n")
		}
	}
	return "it has no change"
}

func TestAnHAEntryAnnouncesItsPowerCall(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	const off, started, stopped = "started = false", `state = "started"`, `state = "stopped"`
	stranger := s.Sim.AddVM(500, "stranger")
	s.Sim.SetRunning(stranger, false)
	existing := []string{vm("asleep", off), vm("parked", off), vm("ignored", off), vm("awake")}
	s.configure(existing...)
	s.Apply("--all").OK()
	s.Sim.Reset()
	s.configure(append(existing,
		haEntry("asleep"), haEntry("parked", stopped), haEntry("ignored", `state = "ignored"`), haEntry("awake", started),
		vm("born-off", off), haEntry("born-off", started), vm("born-on"), haEntry("born-on", stopped),
		resource("proxmox_haresource", "stranger", `resource_id = "vm:`+strconv.Itoa(stranger)+`"`))...)
	o := s.Apply("--all").OK()
	s.Sim.WaitIdle()
	for name, want := range map[string]struct {
		note    string
		running bool
	}{
		"asleep": {"HA starts asleep", true}, "born-off": {"HA starts born-off", true}, "born-on": {"HA shuts down born-on", false},
		"stranger": {"HA starts the stopped guest with VMID 500", true}, "parked": {}, "ignored": {}, "awake": {"", true},
	} {
		notes := notesOn(o, "proxmox_haresource."+name)
		if !strings.HasPrefix(notes, want.note) || want.note == "" && notes != "" || s.Guest(name).Running != want.running {
			t.Errorf("%s: want %+v, got the notes %q and the calls %v", name, want, notes, s.Sim.PowerActions(name))
		}
	}
}

func TestCompanionsAreMadeChangedAndDestroyedWithTheirGuest(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	s.Sim.AddPool("blue")
	s.Sim.AddPool("green")
	const of = "node_name = " + vmType + ".db.node_name;vm_id = " + vmType + ".db.vm_id"
	configure := func(cores, port, policy, pool string) {
		s.configure(vm("db", "cpu { cores = "+cores+" };agent { enabled = true }", card("firewall = true")),
			haEntry("db", "max_restart = "+cores),
			resource("proxmox_virtual_environment_firewall_rules", "db", of,
				`rule {;type = "in";action = "ACCEPT";proto = "tcp";dport = "`+port+`";}`),
			resource("proxmox_virtual_environment_firewall_options", "db", of, `enabled = true;input_policy = "`+policy+`"`),
			resource("proxmox_pool_membership", "db", `pool_id = "`+pool+`";vm_id = `+vmType+".db.vm_id"))
	}
	check := func(port, policy, pool string) {
		t.Helper()
		s.Sim.WaitIdle()
		g := s.Guest("db")
		has(t, asJSON(s.Sim.Firewall(g.VMID)), `"`+port+`"`, policy)
		if !g.HA || !g.Running || g.Pool != pool {
			t.Errorf("got %+v", g)
		}
		if o := s.CLI("drift"); o.Code != 0 {
			t.Errorf("what a companion does to its guest is no drift: %v", o)
		}
	}
	configure("2", "22", "DROP", "blue")
	s.Apply("db").OK()
	check("22", "DROP", "blue")
	s.Apply("db").Unchanged()

	configure("4", "443", "REJECT", "green")
	s.Apply("db", "--allow=proxmox_pool_membership.db:replace").OK()
	check("443", "REJECT", "green")

	s.Apply("db", "--state=absent", "--allow=db:destroy").OK()
	if left := s.Sim.Named("db"); len(left) > 0 || strings.Contains(s.CLI("list").OK().Stdout, ".db") {
		t.Errorf("left are %+v and:\n%s", left, s.CLI("list").Stdout)
	}
}

func TestAfterAFailoverEveryWayOnKeepsTheGuest(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	s.configure(vm("db"), haEntry("db"))
	s.Apply("--all").OK()
	made := s.Guest("db")
	s.Sim.Move(made.VMID, "pve2")
	s.Sim.Reset()
	s.Apply("db").Refused("It is on node pve2", "set its node_name to pve2", "migrate = true", "ignore_changes = [node_name]")
	s.NoWrites()

	s.configure(strings.Replace(vm("db"), "pve1", "pve2", 1), haEntry("db"))
	s.Plan("--all").Unchanged()
	s.configure(vm("db", "lifecycle { ignore_changes = [node_name] }"), haEntry("db"))
	has(t, asJSON(s.Plan("db").Unchanged().Guests["db"]), `"node_name":"pve2"`)
	s.configure(vm("db", "migrate = true"), haEntry("db"))
	s.Apply("--all").OK()
	if now := s.Guest("db"); now.Node != "pve1" || now.Config["smbios1"] != made.Config["smbios1"] || !now.HA {
		t.Errorf("got %+v", now)
	}
}

func TestAContainerUnderHA(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	const trigger = "lifecycle { replace_triggered_by = [" + containerType + ".box.id] }"
	configure := func(node, version, lifecycle string) {
		box := container("box", "dhcp", "vm_id = 200;lifecycle { replace_triggered_by = [terraform_data.version] }")
		s.configure(strings.Replace(box, "pve1", node, 1), resource("terraform_data", "version", "input = "+version),
			resource("proxmox_haresource", "box", `resource_id = "ct:${`+containerType+`.box.vm_id}"`, lifecycle),
			resource("proxmox_virtual_environment_firewall_options", "box", lifecycle,
				"enabled = true;node_name = "+containerType+".box.node_name;container_id = "+containerType+".box.vm_id"))
	}
	configure("pve1", "1", "")
	s.Apply("box").OK()
	first := s.Guest("box")
	s.Sim.Reset()

	// Its entry would outlive it, so Proxmox would refuse the destroy once the provider had shut it down.
	configure("pve1", "2", "")
	o := s.Apply("box", "--allow=box:replace").Refused("under HA", trigger)
	has(t, strings.Join(o.Warnings, "\n"), "proxmox_virtual_environment_firewall_options.box until the next run")
	s.NoWrites()
	configure("pve1", "2", trigger)
	s.Apply("box", "--allow=box:replace").OK()
	second := s.Guest("box")
	if second.MAC("net0") == first.MAC("net0") || !second.HA || len(s.Sim.Firewall(200).Options) == 0 {
		t.Errorf("got %+v, with %+v", second, s.Sim.Firewall(200))
	}

	s.Sim.Move(200, "pve2")
	s.Apply("box").Refused("It is on node pve2", "ignore_changes = [node_name]")
	configure("pve2", "2", trigger)
	has(t, asJSON(s.Plan("box").OK().Guests["box"]), `"node_name":"pve2"`, second.MAC("net0"))
}
