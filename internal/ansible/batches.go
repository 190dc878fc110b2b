package ansible

import (
	"cmp"
	"maps"

	"fleet.vms/internal/request"
)

// wholePlay is what a plugin tells one batch of the whole play. See request.Batches.
type wholePlay struct {
	File   string  `json:"file"`
	Hosts  any     `json:"hosts"`
	Scopes []scope `json:"scopes"`
	Fault  string  `json:"fault"`
}

// scope is what would differ in a call that served these hosts at once.
type scope struct {
	Hosts    any       `json:"hosts"`
	Consents []consent `json:"consents"`
}

// batches reads what c has of its play. Another batch's fault counts only if the whole play is to be planned.
func (c call) batches() request.Batches {
	b := request.Batches{File: c.Whole.File, Hosts: vmsOf(c.Whole.Hosts), Fault: c.Whole.Fault}
	for _, s := range c.Whole.Scopes {
		single := c
		single.Options = maps.Collect(maps.All(c.Options))
		single.Options["hosts"], single.Consents = s.Hosts, s.Consents
		args, err := single.withConsents().arguments()
		if err != nil {
			b.Fault = cmp.Or(b.Fault, err.Error())
			break
		}
		b.Scopes = append(b.Scopes, request.Scope{Hosts: args.Hosts, Allow: args.Allow})
	}
	return b
}
