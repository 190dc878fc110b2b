package ansible

import (
	"fmt"
	"testing"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/projectfile"
	"fleet.vms/internal/report"
)

func TestWhichHostsFollowTheirLease(t *testing.T) {
	const lease = "192.0.2.9"
	project := &projectfile.File{Path: "fleet-vms.yml"}
	for name, tc := range map[string]struct {
		listing report.Listing
		project *projectfile.File
		want    string // ansible_host, and the mark
	}{
		"a lease":     {report.Listing{Address: lease, Provisional: true}, nil, lease + " " + lease},
		"none yet":    {report.Listing{Provisional: true}, nil, "<nil> "},
		"a static":    {report.Listing{Address: lease, PrefixLength: 24}, project, lease + " <nil>"},
		"as released": {report.Listing{Address: lease, Provisional: true, Entered: true}, nil, "<nil> <nil>"},
		"the starter, as released": {
			report.Listing{Address: lease, Provisional: true, Entered: true, Described: true}, nil, "<nil> <nil>",
		},
		"the starter in a project": {
			report.Listing{Address: lease, Provisional: true, Entered: true, Described: true}, project, lease + " " + lease,
		},
	} {
		variables := inventoryAnswer(&report.Result{
			VMs: map[string]map[string]any{"web": {"ipv4_address": "dhcp"}}, Guests: map[string]*report.Guest{"web": {}},
			Listings: map[string]report.Listing{"web": tc.listing},
		}, tc.project).Hosts[0].Vars
		if got := fmt.Sprintf("%v %v", variables["ansible_host"], variables[addressMark]); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAnInventoryOfTheReleaseGetsNoUser(t *testing.T) {
	for _, byName := range []bool{false, true} {
		variables := inventoryAnswer(&report.Result{
			VMs: map[string]map[string]any{"web": {}}, Guests: map[string]*report.Guest{"web": {}},
			Listings: map[string]report.Listing{"web": {User: "cloud", ByName: byName}},
		}, nil).Hosts[0].Vars
		if _, has := variables["ansible_user"]; has != byName {
			t.Errorf("found by name: %v; got %v", byName, variables)
		}
	}
}

func TestAHostLeavesALeaseThatIsNoLongerItsOwn(t *testing.T) {
	hosts := []fleet.Host{
		{Name: "removed", VM: "removed", Address: "192.0.2.1", FollowsGuest: true},
		{Name: "stopped", VM: "stopped", Address: "192.0.2.2", FollowsGuest: true},
		{Name: "never", VM: "never", FollowsGuest: true},
	}
	result := &report.Result{Guests: map[string]*report.Guest{"stopped": {}, "never": {}}, Digest: "planned"}
	var moved []string
	for _, a := range roleAnswer(result, hosts, false).Addresses {
		moved = append(moved, a.Vars["ansible_host"])
	}
	if fmt.Sprint(moved) != "[removed stopped]" {
		t.Errorf("got %v", moved)
	}
	if moved := roleAnswer(&report.Result{Failed: true}, hosts, false).Addresses; len(moved) > 0 {
		t.Errorf("a run with no plan moved %v", moved)
	}
}
