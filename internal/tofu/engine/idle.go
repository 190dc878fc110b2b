package engine

import (
	"bytes"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/provider"
)

// IdlePlans remembers the questions that a provider has answered with no change, so that it need not be asked again.
// That is sound only for a type whose plan depends on nothing but what the provider is sent.
type IdlePlans interface {
	// Knows reports whether that is the answer to this very question. If not, learn is nil, or notes that it is.
	Knows(r *Remote, prior provider.Object, config cty.Value) (known bool, learn func())
}

type forgetful struct{}

func (forgetful) Knows(*Remote, provider.Object, cty.Value) (bool, func()) { return false, nil }

// repeats reports whether a plan is all that Remote.Plan would make of prior by itself.
func repeats(planned provider.Planned, prior provider.Object) bool {
	return planned.Legacy && len(planned.RequiresReplace) == 0 && bytes.Equal(planned.Private, prior.Private) &&
		planned.Value.RawEquals(prior.Value)
}
