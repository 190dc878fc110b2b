package report

import (
	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
)

// Result is what a run returns. Its JSON names are public: playbooks read them.
type Result struct {
	Changed bool `json:"changed"` // something changed, or would in check mode
	// Failed means that the run as a whole was refused or broke off. A fault
	// that belongs to one host is in Hosts instead.
	Failed bool   `json:"failed"`
	Msg    string `json:"msg"` // the errors as text if Failed, else one line that sums the run up

	Commit  string                    `json:"commit"`
	Digest  string                    `json:"digest"`
	Outputs map[string]any            `json:"outputs"` // without the sensitive ones
	VMs     map[string]map[string]any `json:"vms"`     // by VM name: each entry's facts
	Guests  map[string]*Guest         `json:"guests"`  // by VM name
	Hosts   map[string]Host           `json:"hosts"`   // by inventory name
	Changes []Change                  `json:"changes"`

	Roll *Roll `json:"roll,omitempty"` // only if the run was to take guests away and bring them back

	// MissingConsents are those for whose lack the plan was refused, each as vms_allow takes it.
	MissingConsents []string `json:"missing_consents,omitempty"`

	Drift *Drift `json:"drift,omitempty"` // only if a plan was made, even one that was then refused

	Table []string `json:"table"` // Changes as the log shows them

	Errors   fault.List `json:"errors"`   // the run's and the hosts'
	Warnings []string   `json:"warnings"` // as text
	Diff     string     `json:"-"`        // a line for each detail of each change

	Listings map[string]Listing `json:"-"` // by VM name, for the inventory plugin
}

// Host is how the run went for one host.
type Host struct {
	VM      string `json:"vm"`
	Changed bool   `json:"changed"`
	Failed  bool   `json:"failed"`
	Msg     string `json:"msg,omitempty"`
}

// Status is how far a change got.
type Status string

// The statuses.
const (
	Planned  Status = "planned" // check mode
	Refused  Status = "refused" // the run was refused before its first write
	Applied  Status = "applied"
	Deferred Status = "deferred" // written, with its restart owed
	Failed   Status = "failed"
	Skipped  Status = "skipped" // not started, since something before it failed or the run was stopped
)

// Change is one line of the plan, and its outcome.
type Change struct {
	VM      string `json:"vm"`
	Address string `json:"address"`
	// Action is a plan.Action, or rebuild; or adopt, import, recover, move or restart where that is all it does.
	Action  string        `json:"action"`
	Impact  review.Impact `json:"impact"`
	Reasons []string      `json:"reasons"`
	Details []Detail      `json:"details"`
	Notes   []string      `json:"notes,omitempty"`
	Status  Status        `json:"status"`

	Unready  bool   `json:"unready,omitempty"`   // its guest did not answer vms_ready afterwards
	NeededBy string `json:"needed_by,omitempty"` // the target that drew it into the plan
	Busy     string `json:"busy,omitempty"`      // in a check: who is changing it at this moment

	// The whole values, only if the request asks for them.
	Before any `json:"before,omitempty"`
	After  any `json:"after,omitempty"`

	briefNotes []string // Notes, with volumes by their drives alone
	harmless   []bool   // for each of Reasons, whether a line of the table may leave it out
}

// Detail is one difference, uncut.
type Detail struct {
	Attribute string        `json:"attribute"`
	Before    any           `json:"before"`
	After     any           `json:"after"`
	Impact    review.Impact `json:"impact"` // of this difference alone
	Source    review.Source `json:"source"`
	Note      string        `json:"note,omitempty"` // what the values do not say
}
