package handover

import (
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// A mistake may fail the run or only its host. Either way it is told once, in few lines, with a next step.
func TestAMistakeGivesAShortErrorAndChangesNothing(t *testing.T) {
	t.Parallel()
	for name, mistake := range map[string]struct {
		make  func(*testing.T, *testkit.Fleet)
		cause []string
	}{
		"wrong passphrase": {func(_ *testing.T, f *testkit.Fleet) {
			f.Env["TF_ENCRYPTION"] = strings.Replace(testkit.Encryption, "alone", "wrong", 1)
		}, []string{"passphrase", "TF_ENCRYPTION"}},
		"bad token": {func(_ *testing.T, f *testkit.Fleet) {
			f.SetToken("pve", "fleet@pve!sim=00000000-0000-4000-8000-000000000000")
		}, []string{"401", "token"}},
		"dead server": {func(_ *testing.T, f *testkit.Fleet) {
			f.Sim.SetDown(true)
		}, []string{"connection refused", "127.0.0.1"}},
		"untrusted certificate": {func(_ *testing.T, f *testkit.Fleet) {
			f.Servers["pve"]["insecure"] = false
		}, []string{"certificate"}},
		"missing ref": {func(t *testing.T, f *testkit.Fleet) {
			publish(t, f)
			f.Env["FLEET_VMS_REPO_VERSION"] = "mian"
		}, []string{"mian"}},
		"broken tfvars": {func(_ *testing.T, f *testkit.Fleet) {
			f.WriteVarFile("# The fleet\nnote = \"unclosed\n" + f.TFVars())
		}, []string{"prod.tfvars line 2"}},
		"wrong type in the tfvars": {func(_ *testing.T, f *testkit.Fleet) {
			f.VMs["id01"]["cores"] = "four"
		}, []string{"prod.tfvars line", "cores", "number"}},
		"null server in the tfvars": {func(_ *testing.T, f *testkit.Fleet) {
			f.VMs["id01"]["server"] = nil
		}, []string{"prod.tfvars line", "id01", "server"}},
		"unknown server in the tfvars": {func(_ *testing.T, f *testkit.Fleet) {
			f.VMs["id01"]["server"] = "pvee"
		}, []string{"id01", "server"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := running(t, "id01")
			f.VMs["id01"]["cores"] = 8
			unchanged := frozen(t, f)
			mistake.make(t, f)

			o := f.Module(values{"hosts": "id01"}).Refused(mistake.cause...)
			if len(o.Errors) != 1 || o.Errors[0].Next == "" {
				t.Errorf("want one error with a next step, got %+v", o.Errors)
			}
			if lines := strings.Count(o.Msg, "\n") + 1; lines > 10 || len(o.Msg) > 900 || o.Changed {
				t.Errorf("changed is %v, and the message has %d lines and %d bytes", o.Changed, lines, len(o.Msg))
			}
			unchanged()
		})
	}
}

func TestEveryMissingVariableIsNamedAtOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "postgres", nil)
	f.AddVM("id01")
	delete(f.Env, "TF_ENCRYPTION")
	delete(f.Env, "PG_CONN_STR")
	f.Apply("id01", "--required-env=SOPS_AGE_KEY").Refused("TF_ENCRYPTION is not set", "PG_CONN_STR is not set", "SOPS_AGE_KEY is not set")
	if n := f.Sim.Requests(); n > 0 {
		t.Errorf("Proxmox got %d requests", n)
	}
}

func TestAllNetworkMismatchesComeInOneMessage(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	f.AddVM("id01", values{"dns_servers": []string{"192.0.2.53"}})
	f.AddVM("km01")
	f.AddVM("fine")
	id01, km01 := f.Host("id01"), f.Host("km01")
	id01["ansible_host"], id01["network_dns"] = "192.0.2.99", "192.0.2.54"
	km01["network_prefix_length"], km01["network_gateway"] = "25", "192.0.2.126"
	unchanged := frozen(t, f)
	for _, check := range []bool{true, false} {
		o := f.Module(values{"hosts": []any{id01, km01, f.Host("fine")}, "_ansible_check_mode": check})
		o.Refused("id01", "192.0.2.99", "192.0.2.11", "192.0.2.54", "km01", "25", "192.0.2.126")
		if !strings.HasSuffix(o.Msg, "Make the two agree.") || strings.Contains(o.Msg, "fine") {
			t.Errorf("got:\n%s", o.Msg)
		}
	}
	unchanged()
}

func TestWhatIsNoNetworkMismatch(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	f.AddVM("typed", values{"dns_servers": []string{"2001:db8::53"}})
	f.AddVM("leased", values{"ipv4_address": "dhcp"})
	f.AddVM("named")
	typed, named := f.Host("typed"), f.Host("named")
	typed["inventory_hostname"], typed["serverHostname"] = "typed.example.com", "TYPED"
	typed["network_prefix_length"], typed["network_dns"] = "24", "2001:DB8:0::53"
	named["ansible_host"] = "named.example.com"
	leased := values{"inventory_hostname": "leased", "ansible_host": "192.0.2.200", "network_gateway": "192.0.2.1"}

	o := f.Module(values{"hosts": []any{typed, named, leased, values{"inventory_hostname": "laptop"}}}).OK()
	wantIn(t, strings.Join(o.Warnings, "\n")+o.Hosts["named"].Msg, "not compared")
	if len(f.Sim.Guests()) != 3 || !o.Hosts["typed.example.com"].Changed || o.Hosts["laptop"].Changed || o.VMs["laptop"] != nil {
		t.Errorf("want three VMs and none for the laptop from %v", o)
	}
	wantIn(t, o.Hosts["laptop"].Msg, "no entry")
}

func TestASlipOnTheCommandLineIsRefused(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01")
	f.AddVM("km01")
	o := f.Apply("km01", "idd01").Refused("No such VM", `Did you mean "id01"?`)
	if o.Digest == "" || strings.Contains(o.Stderr, o.Digest) {
		t.Errorf("want the digest of a refused plan returned but not printed, from %v", o)
	}
	f.Apply("idd01", "--state", "absent").Refused("No such VM")
	f.Apply("id01", "--state", "absent", "--allow", "id01:destroy").Unchanged()
	f.Plan("id01", "--target", `module.vms["{name}"]`).Refused("Target fits no block", "module.vm.")
	f.Apply("id01", "--var-file=", "--inventory-dir", f.Dir).Refused("Variable file not found")
	f.NoWrites()
}

const wouldDestroy = "Aborting command because it would destroy some resources"

func TestNothingIsDestroyedUnasked(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"with prevent_destroy": "true", "without": "false"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := running(t, "id01", "km01")
			f.WriteFile("config/modules/vm/override.tf", `resource "proxmox_virtual_environment_vm" "this" {
  lifecycle { prevent_destroy = `+config+` }
}`)
			f.VMs["km01"]["tags"] = []string{"waits"}
			unchanged := frozen(t, f)

			f.VMs["id01"]["vm_id"] = 7132
			f.Apply("id01", "km01").Refused(wouldDestroy, "id01", "vm_id")
			delete(f.VMs, "id01")
			f.Apply("id01", "km01").Refused(wouldDestroy, "id01")
			unchanged()

			o := f.Apply("km01").OK()
			wantIn(t, strings.Join(o.Warnings, "\n"), "id01")
			wantOption(t, f, "km01", "tags", "nixos;tofu;waits")
			f.Plan("id01").Refused(wouldDestroy)
		})
	}
}

func TestAServerThatLeftTheTfvars(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "file", nil)
	far := f.AddServer("far", pvesim.Options{})
	f.AddVM("near")
	entry, server := f.AddVM("away", values{"server": "far"}), f.Servers["far"]
	f.Apply("near", "away").OK()
	far.Reset()

	delete(f.VMs, "away")
	delete(f.Servers, "far")
	f.Apply("away").Refused(wouldDestroy, "away")
	f.VMs["near"]["tags"] = []string{"new"}
	o := f.Apply("near").OK()
	if !slices.ContainsFunc(o.Warnings, func(w string) bool { return strings.Contains(w, "away") }) || far.Requests() > 0 {
		t.Errorf("want a warning of away, and no request to its server, from %v", o)
	}

	f.VMs["away"], f.Servers["far"] = entry, server
	f.Apply("near", "away").Unchanged()
	f.TofuPlansNoChange()
}
