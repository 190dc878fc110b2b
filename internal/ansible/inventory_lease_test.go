package ansible

import (
	"fmt"
	"testing"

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
