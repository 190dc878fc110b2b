// Package logbook is the record of who changed what: what an entry says, how a run writes its own, and how the
// entries of one guest are found. The ledger seals and keeps them. It knows no secret, so its callers mask first.
//
// An entry is written before the run's first change, and again when more is known. So a run that is killed stays
// in the log as unfinished, with all that it set out to do.
package logbook

import (
	"slices"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
)

// Entry is one run, or one command on the state. Its JSON is both what is stored and what log --json prints.
type Entry struct {
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"`
	Who     string    `json:"who"`
	Command string    `json:"command"` // as in "apply" or "state mv"

	Configuration Commit `json:"configuration,omitzero"`
	VarFile       Commit `json:"var_file,omitzero"`

	Outcome Outcome  `json:"outcome"`
	Msg     string   `json:"msg,omitempty"`    // what a command on the state did
	Errors  []string `json:"errors,omitempty"` // of the run as a whole
	Changes []Change `json:"changes"`
	Cut     string   `json:"cut,omitempty"` // what was left out, so that the entry fits
}

// EndedBy returns the entry of a command whose changes stand or fall together, once it has returned err.
func (e Entry) EndedBy(err error, masker *report.Masker) Entry {
	status := report.Applied
	e.Outcome = Succeeded
	if err != nil {
		status, e.Outcome = report.Failed, Failed
	}
	e.Changes = slices.Clone(e.Changes)
	for i := range e.Changes {
		e.Changes[i].Status = status
	}
	for _, text := range Sentences(fault.All(err)) {
		e.Errors = append(e.Errors, masker.Text(text))
	}
	return e
}

// Commit says where files came from. The zero Commit stands for files that are not in git.
type Commit struct {
	Commit string `json:"commit"`
	Edited bool   `json:"edited,omitempty"` // they had edits that were not committed
}

// Outcome is how far a run got.
type Outcome string

// The outcomes.
const (
	Unfinished  Outcome = "unfinished" // it is still going, or was killed
	Waiting     Outcome = "waiting"    // likewise, but with only the waits and reboots after the unlock left
	Succeeded   Outcome = "succeeded"
	Failed      Outcome = "failed" // as a whole, or for some of its hosts
	Interrupted Outcome = "interrupted"
)

// Change is what a run did to one object. In an unfinished entry its status is planned.
type Change struct {
	VM      string          `json:"vm,omitempty"`
	Address string          `json:"address"`
	From    string          `json:"moved_from,omitempty"` // its address before this change, if that was another
	Action  string          `json:"action"`
	Impact  review.Impact   `json:"impact"`
	Status  report.Status   `json:"status"`
	Unready bool            `json:"unready,omitempty"`
	Details []report.Detail `json:"details,omitempty"`
	Notes   []string        `json:"notes,omitempty"`
	Errors  []string        `json:"errors,omitempty"`
}
