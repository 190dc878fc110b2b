package ansible

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
)

// answer is a value whose JSON goes back to Ansible.
type answer interface{ failed() bool }

// moduleResult is a module's result.
type moduleResult struct {
	report.Result
	Diff *prepared `json:"diff,omitempty"`
}

// prepared is a diff that Ansible prints as it is.
type prepared struct {
	Prepared string `json:"prepared"`
}

func (m moduleResult) failed() bool { return m.Failed }

// moduleAnswer shapes r for a task that stands alone. Such a task has one
// verdict for all hosts, so one host's fault must fail it.
func moduleAnswer(r *report.Result) moduleResult {
	m := moduleResult{Result: filled(r)}
	if r.Diff != "" {
		m.Diff = &prepared{strings.TrimRight(r.Diff, "\n") + "\n"}
	}
	if r.Failed {
		return m
	}
	for _, name := range slices.Sorted(maps.Keys(r.Hosts)) {
		if host := r.Hosts[name]; host.Failed {
			m.Failed = true
			m.Msg = strings.TrimSpace(fmt.Sprintf("%s\n\n%s: %s", m.Msg, name, host.Msg))
		}
	}
	return m
}

// filled returns r with empty lists and mappings for nil ones, so that a
// playbook can loop over any of them, whatever became of the run.
func filled(r *report.Result) report.Result {
	out := *r
	out.Outputs, out.VMs, out.Hosts = orEmpty(r.Outputs), orEmpty(r.VMs), orEmpty(r.Hosts)
	out.Guests = orEmpty(r.Guests)
	out.Changes = append([]report.Change{}, r.Changes...)
	for i := range out.Changes {
		out.Changes[i].Reasons = append([]string{}, out.Changes[i].Reasons...)
		out.Changes[i].Details = append([]report.Detail{}, out.Changes[i].Details...)
	}
	out.Errors = append(fault.List{}, r.Errors...)
	out.Table, out.Warnings = append([]string{}, r.Table...), append([]string{}, r.Warnings...)
	return out
}

func orEmpty[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}
