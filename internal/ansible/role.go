package ansible

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/report"
)

// The files of roles/vms/vars. Each sets the facts of the one before, and one more.
const (
	resultFacts = "result.yml" // vms_result
	nameFacts   = "name.yml"   // vms_name
	entryFacts  = "entry.yml"  // vms_vm
	guestFacts  = "guest.yml"  // vms_guest
)

// The files of roles/vms/tasks that run only when there is a need.
const (
	factsStep   = "facts.yml"
	addressStep = "address.yml"
	outcomeStep = "outcome.yml"
	refusalStep = "refusal.yml"
)

// roleResult is what the role's first task registers for all hosts, and tells
// the other tasks what is left to do. Facts are packed as JSON text, since
// Ansible walks every value of a variable each time that any host reads it.
type roleResult struct {
	Changed  bool     `json:"changed"` // only for a change that no host will report
	Warnings []string `json:"warnings"`
	Plan     string   `json:"plan"`    // the diff
	Refusal  string   `json:"refusal"` // why the run stops for every host

	Result  string            `json:"result"`  // vms_result
	Names   map[string]string `json:"names"`   // vms_name by host
	Entries map[string]string `json:"entries"` // vms_vm by host
	Guests  map[string]string `json:"guests"`  // vms_guest by host

	// A run whose plan was not made, or was refused, tells nothing of the VMs. Hosts keep what they knew of this Env.
	Unplanned bool   `json:"unplanned"`
	Env       string `json:"env"`

	SharedFacts string                 `json:"shared_facts"` // the facts that every host of the batch gets
	OwnFacts    []hostFacts            `json:"own_facts"`    // those that only some get
	Addresses   []hostAddress          `json:"addresses"`    // the hosts whose ansible_host is to change
	Outcomes    map[string]report.Host `json:"outcomes"`     // the hosts that changed or failed
	Steps       []string               `json:"steps"`
}

type hostFacts struct {
	Host string `json:"host"`
	File string `json:"file"`
}

// hostAddress is what the role adds to the inventory, in the form of add_host's result.
type hostAddress struct {
	Host string            `json:"host_name"`
	Vars map[string]string `json:"host_vars"`
}

func (r roleResult) failed() bool { return r.Refusal != "" }

// roleAnswer shapes r for the role. perHost says that each host takes its own facts.
func roleAnswer(r *report.Result, hosts []fleet.Host, perHost bool) roleResult {
	result := filled(r)
	out := roleResult{
		Changed: r.Changed, Warnings: result.Warnings, Plan: r.Diff, Result: pack(result),
		Names: map[string]string{}, Entries: map[string]string{}, Guests: map[string]string{},
		OwnFacts: []hostFacts{}, Addresses: []hostAddress{}, Outcomes: map[string]report.Host{}, Steps: []string{},
		Unplanned: r.Digest == "" || (r.Failed && !r.Changed),
	}
	for _, h := range hosts {
		out.Names[h.Name] = h.VM
		if entry, ok := r.VMs[h.VM]; ok {
			out.Entries[h.Name] = pack(entry)
		}
		if guest, ok := r.Guests[h.VM]; ok {
			out.Guests[h.Name] = pack(guest)
		}
	}
	out.shareFacts(hosts, perHost)
	out.followGuests(r, hosts)
	if r.Failed {
		out.Refusal = r.Msg
		out.Steps = append(out.Steps, refusalStep)
	} else {
		out.setOutcomes(r)
	}
	return out
}

// shareFacts gives all hosts at once as many facts as all of them have. The
// rest go host by host, since Ansible can share a variable but never unset one.
func (r *roleResult) shareFacts(hosts []fleet.Host, perHost bool) {
	switch {
	case perHost || len(hosts) == 0:
		r.SharedFacts = resultFacts
	case len(r.Entries) < len(hosts):
		r.SharedFacts = nameFacts
	case len(r.Guests) < len(hosts):
		r.SharedFacts = entryFacts
	default:
		r.SharedFacts = guestFacts
	}
	for _, h := range hosts {
		file := nameFacts
		if _, ok := r.Entries[h.Name]; ok {
			file = entryFacts
		}
		if _, ok := r.Guests[h.Name]; ok {
			file = guestFacts
		}
		if file != r.SharedFacts {
			r.OwnFacts = append(r.OwnFacts, hostFacts{h.Name, file})
		}
	}
	if len(r.OwnFacts) > 0 && !perHost {
		r.Steps = append(r.Steps, factsStep)
	}
}

// followGuests lists the hosts whose guests are no longer where our inventory had them. One whose guest
// is gone, or has no address now, goes back to its name, since another machine may have been given the old lease.
func (r *roleResult) followGuests(result *report.Result, hosts []fleet.Host) {
	for _, h := range hosts {
		guest := result.Guests[h.VM]
		if !h.FollowsGuest || guest == nil && (r.Unplanned || result.Hosts[h.Name].Failed) {
			continue
		}
		address := h.Name
		if guest != nil && guest.Address != nil {
			address = *guest.Address
		}
		if address != cmp.Or(h.Address, h.Name) {
			variables := map[string]string{"ansible_host": address, addressMark: address}
			r.Addresses = append(r.Addresses, hostAddress{h.Name, variables})
		}
	}
	if len(r.Addresses) > 0 {
		r.Steps = append(r.Steps, addressStep)
	}
}

// setOutcomes lists the hosts that have something to report for themselves.
func (r *roleResult) setOutcomes(result *report.Result) {
	lines := map[string][]string{}
	for i, line := range report.Lines(result.Changes) {
		c := result.Changes[i]
		lines[c.VM] = append(lines[c.VM], fmt.Sprintf("%s (%s)", line, c.Status))
	}
	for name, host := range result.Hosts {
		if !host.Changed && !host.Failed {
			continue
		}
		if host.Msg == "" {
			host.Msg = strings.Join(lines[host.VM], "\n")
		}
		r.Outcomes[name] = host
		r.Changed = r.Changed && !host.Changed
	}
	if len(r.Outcomes) > 0 {
		r.Steps = append(r.Steps, outcomeStep)
	}
}

// pack returns v as JSON text. A result holds nothing that JSON cannot say.
func pack(v any) string {
	data, _ := json.Marshal(v) //nolint:errchkjson // See above.
	return string(data)
}
