// Package hosts tests which guest a host gets, and what its run takes in, for configurations of many shapes.
package hosts

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/tests/kit/testkit"
)

const requirement = `terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
`

// short spells out what every configuration here repeats.
var short = strings.NewReplacer(
	"VM.", "proxmox_virtual_environment_vm.", `"VM"`, `"proxmox_virtual_environment_vm"`,
	"PVE_", "proxmox_virtual_environment_",
	"STOPPED", "node_name = \"pve1\"\n  started = false",
)

var shorten = strings.NewReplacer(
	"proxmox_virtual_environment_vm.", "VM.", "proxmox_virtual_environment_firewall", "PVE_firewall",
)

// rig is a root module at the top of its folder, with no tfvars and no vms_target.
type rig struct {
	*testkit.Fleet
	t *testing.T
}

// newRig takes main.tf, and then more names and texts.
func newRig(t *testing.T, main string, more ...string) *rig {
	t.Helper()
	t.Parallel()
	files := fstest.MapFS{"versions.tf": {Data: []byte(requirement)}, "main.tf": {Data: []byte(short.Replace(main))}}
	for pair := range slices.Chunk(more, 2) {
		files[pair[0]] = &fstest.MapFile{Data: []byte(requirement + short.Replace(pair[1]))}
	}
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: files})
	f.Env["FLEET_VMS_VAR_FILE"] = "none"
	delete(f.Env, "TF_VAR_server_api_tokens")
	f.Env["PROXMOX_VE_ENDPOINT"], f.Env["PROXMOX_VE_API_TOKEN"] = f.Sim.Endpoint(), f.Sim.Token()
	f.Env["PROXMOX_VE_INSECURE"] = "true"
	return &rig{Fleet: f, t: t}
}

func (r *rig) rewrite(main string) { r.WriteFile("config/main.tf", short.Replace(main)) }

// does fails the test unless the run succeeded with just these changes, each as ADDRESS=ACTION.
func (r *rig) does(o *testkit.Outcome, want ...string) *testkit.Outcome {
	r.t.Helper()
	var got []string
	for _, c := range o.OK().Changes {
		got = append(got, shorten.Replace(c.Address)+"="+c.Action)
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		r.t.Fatalf("the changes are\n%q, not\n%q\n%v", got, want, o)
	}
	return o
}

// warns fails the test unless a warning has all the words. With none, there must be no warning of ours.
func (r *rig) warns(o *testkit.Outcome, words ...string) {
	r.t.Helper()
	others := slices.DeleteFunc(slices.Clone(o.Warnings), func(w string) bool { return strings.Contains(w, "insecure") })
	hasAll := func(warning string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(warning, word) })
	}
	if slices.ContainsFunc(others, hasAll) != (len(words) > 0) {
		r.t.Fatalf("want a warning of %q, and there is %q", words, others)
	}
}

// refuses fails the test unless an apply is refused with the words, and writes nothing.
func (r *rig) refuses(args string, words ...string) {
	r.t.Helper()
	r.Sim.Reset()
	r.Apply(strings.Fields(args)...).Refused(words...)
	r.NoWrites()
}
