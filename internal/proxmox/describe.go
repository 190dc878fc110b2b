package proxmox

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/describe"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// Description is a guest's block and its entry for the state, between which the provider plans no change.
type Description struct {
	Text      []byte
	Object    *state.Object
	Value     cty.Value // the object's attributes
	LeftAlone []string  // what the guest has, and the block does not manage
}

// Placing says where a guest's block is to be.
type Placing struct {
	Addr      addr.Instance
	Provider  addr.ProviderConfig // it must be connected
	Reference hcl.Traversal       // how a block names that instance; empty if it need not
}

// Describer writes the blocks of guests that a session has found. It is safe for concurrent use.
type Describer struct {
	session  *Session
	masker   *report.Masker
	defaults sync.Map // by provider and type: a function that returns the provider's defaults
}

// NewDescriber returns a describer that keeps the masker's secrets out of its blocks.
func (s *Session) NewDescriber(masker *report.Masker) *Describer {
	return &Describer{session: s, masker: masker}
}

// Describe has the provider read a guest, writes its block, and plans the one against the other. It changes nothing.
func (d *Describer) Describe(ctx context.Context, f *Found, at Placing) (*Description, error) {
	trial, err := d.session.options.Engine.NewTrial(at.Addr, at.Provider)
	if err != nil {
		return nil, err
	}
	defaults, err := d.defaultsOf(ctx, trial)
	if err != nil {
		return nil, trial.Explain(err)
	}
	source := f.source
	read, err := d.read(ctx, trial, defaults, source)
	if err == nil && f.hasSilentAgent(ctx, read.Value) {
		source.SilentAgent = true
		read, err = d.read(ctx, trial, defaults, source)
	}
	if err != nil {
		return nil, err
	}
	isSecret := func(text string) bool { return len(d.masker.Find(text)) > 0 }
	draft := describe.NewDraft(trial.Schema, defaults, read.Value, source, isSecret)
	text, err := settle(ctx, trial, draft, read, at)
	if err != nil {
		return nil, err
	}
	object, err := trial.Stored(read)
	return &Description{Text: text, Object: object, Value: read.Value, LeftAlone: draft.LeftAlone()}, err
}

func (d *Describer) defaultsOf(ctx context.Context, trial *engine.Trial) (cty.Value, error) {
	ask := sync.OnceValues(func() (cty.Value, error) {
		absent := provider.Object{Value: cty.NullVal(trial.Schema.Type())}
		planned, err := trial.Plan(ctx, absent, describe.Probe(trial.Schema))
		return planned.Value, err
	})
	first, _ := d.defaults.LoadOrStore(trial.Provider.Provider.String()+" "+trial.Addr.Resource.Type, ask)
	return first.(func() (cty.Value, error))()
}

func (d *Describer) read(
	ctx context.Context, trial *engine.Trial, defaults cty.Value, source describe.Source,
) (provider.Object, error) {
	seed := provider.Object{Value: describe.Seed(trial.Schema, defaults, source)}
	read, err := d.session.guests.Refresh(ctx, trial.Remote, seed)
	if err == nil && read.Value.IsNull() {
		return read, fault.New(fault.Remote, "VM is gone", "It was deleted during this run.").Then("Run again.")
	}
	faults := fault.All(trial.Explain(err))
	for _, f := range faults {
		if f.Next == "" {
			f.Detail = strings.TrimSpace(strings.TrimSuffix(f.Summary, ".") + ". " + f.Detail)
			f.Summary, f.Next = "The provider can't read it", "Change that setting in Proxmox, or leave this guest out."
		}
	}
	return read, faults.Err()
}

// ReadPending notes which of the guest's options wait for its next start. Call it for all guests before the first
// Describe: each call of our own ends the sharing of the cluster's lists among the provider's reads.
func (f *Found) ReadPending(ctx context.Context) error {
	waiting, err := f.client.Pending(ctx, f.source.Ref)
	if err != nil {
		return unreadable(err)
	}
	for _, w := range waiting {
		f.source.Pending = append(f.source.Pending, w.Key)
	}
	return nil
}

// agentPatience is how long an agent that gave the read no answer may take for a second question.
const agentPatience = 10 * time.Second

// hasSilentAgent reports whether the provider would wait in vain for a running VM's address:
// its agent is enabled, but is not there or has none to tell.
func (f *Found) hasSilentAgent(ctx context.Context, read cty.Value) bool {
	g := guest.Read(f.Type(), read)
	if !g.Started || !g.Agent || len(g.Reported()) > 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, agentPatience)
	defer cancel()
	var answer struct {
		Result []struct {
			Addresses []struct {
				IP netip.Addr `json:"ip-address"`
			} `json:"ip-addresses"`
		}
	}
	err := f.client.Call(ctx, http.MethodGet, g.Ref().Path()+"/agent/network-get-interfaces", nil, &answer)
	for _, card := range answer.Result {
		for _, address := range card.Addresses {
			if address.IP.IsGlobalUnicast() {
				return false
			}
		}
	}
	return err == nil || api.Code(err) == http.StatusInternalServerError
}

// attempts bounds the drafts of one block: the first, one without what the provider refuses, and one more to settle it.
const attempts = 4

// settle returns a text of the draft for which the provider plans no change.
func settle(
	ctx context.Context, trial *engine.Trial, draft *describe.Draft, read provider.Object, at Placing,
) ([]byte, error) {
	var problems []string
	for range attempts {
		text := draft.Text(at.Addr.Resource.Name, at.Reference)
		tried, err := trial.Try(ctx, text, read)
		if err != nil {
			return nil, trial.Explain(err)
		}
		if len(tried.Invalid)+len(tried.Changes) == 0 {
			// A block that our own guards refuse would stop every run for the whole configuration.
			kept := &plan.Change{Addr: at.Addr, Action: plan.Keep, Before: read.Value, Config: tried.Sent}
			return text, impact.Obstacles(kept, "It").Err()
		}
		problems = nil
		slices.SortFunc(tried.Invalid, func(a, b *fault.Fault) int { return strings.Compare(a.Summary, b.Summary) })
		mended := false
		for _, f := range tried.Invalid {
			where, _ := errors.AsType[provider.PathError](f)
			mended = draft.Refused(where.Path) || mended
			problems = append(problems, "refuse it: "+f.Summary)
		}
		for _, path := range tried.Changes {
			mended = draft.Unsettled(path, tried.Config) || mended
			problems = append(problems, "change "+change.Format(path))
		}
		if !mended {
			break
		}
	}
	return nil, fault.New(fault.Guard, "No block fits it", "With the nearest block, the provider would %s.",
		report.Few(problems)).
		Then("Change that setting in Proxmox, or write its block yourself and run with vms_state=adopted.")
}
