package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/provider"
)

// origin is the block that a provider's faults are about.
type origin struct {
	address string
	at      hcl.Range
	body    *config.Body // nil if the block has left the configuration
	link    *link        // nil before the provider is configured
}

// place gives each fault in err the address, and the line unless its cause is known to lie elsewhere.
func (o origin) place(err error) error {
	faults := fault.All(eval.About(o.address, err))
	for i, f := range faults {
		placed := *f
		if o.link != nil && f.Address == o.address {
			o.link.explain(&placed)
		}
		if f.File == "" && o.body != nil && (f.Blame == fault.Configuration || placed.Next == "") {
			placed.Place = fault.At(o.line(f))
		}
		faults[i] = &placed
	}
	return faults.Err()
}

func (o origin) line(f *fault.Fault) hcl.Range {
	if at := (provider.PathError{}); errors.As(f, &at) && len(at.Path) > 0 {
		if step, ok := at.Path[0].(cty.GetAttrStep); ok && o.body.Ranges[step.Name].Filename != "" {
			return o.body.Ranges[step.Name]
		}
	}
	return o.at
}

// unavailable makes err the failure of one instance, unless it is a reason to refuse the whole plan.
func unavailable(err error) error {
	refuses := func(f *fault.Fault) bool { return f.Blame == fault.Guard || f.Blame == fault.Configuration }
	if err == nil || slices.ContainsFunc(fault.All(err), refuses) {
		return err
	}
	return eval.Unavailable{Err: err}
}

func isUnavailable(err error) bool { return errors.As(err, &eval.Unavailable{}) }

// providerFault is the fault of a provider that broke the protocol's promises.
func providerFault(summary string, err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.Remote, summary, "%w.", err).Then("Run again. If it stays so, it is a bug in the provider.")
}

// readLimit bounds one read. Providers bound their changes, but often not these.
const readLimit = 5 * time.Minute

var errReadTimeout = errors.New("the read took too long")

func withReadLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, readLimit, errReadTimeout)
}

// explainTimeout explains the error of a read that ran into its bound.
func explainTimeout(ctx context.Context, err error) error {
	if err == nil || !errors.Is(context.Cause(ctx), errReadTimeout) {
		return err
	}
	return fault.New(fault.Remote, "No answer", "The provider did not finish reading it within %s.", readLimit).
		Then("Check that the system behind it answers, and run again.")
}

// Skipped is the outcome of a change that was never started.
type Skipped struct{ Why error }

func (s Skipped) Error() string { return s.Why.Error() }
func (s Skipped) Unwrap() error { return s.Why }
