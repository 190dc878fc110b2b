package request

import "fleet.vms/internal/fleet"

// Batches is what a run knows of the whole play, if it is one batch of that.
type Batches struct {
	// File is where the play's batches leave each other its plan. It goes when the play ends.
	File  string
	Hosts []fleet.Host // all of the play's
	// Scopes are the hosts that a digest of the play may be for: first those that are expected to reach the task,
	// and then, if some have failed or are skipped, all of them.
	Scopes []Scope
	Fault  string // why there is no scope, such as a variable in which the hosts differ
}

// Scope is the hosts and the consents that the play would have as a single run.
type Scope struct {
	Hosts []fleet.Host
	Allow []string
}
