package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/tofu/plan"
)

// openOperations are those that earlier runs left open. Their addresses are those after the moved blocks.
type openOperations struct {
	open      []*operation.Operation            // but for the exchanges
	exchanges []*operation.Operation            // the rebuilds and the carries
	byHolder  map[string][]*operation.Operation // those whose guest the state holds, by its address
	creates   map[string][]*operation.Operation // by the address that each was to fill
	claims    []operation.Detail                // the creates' details, which no apply alters
}

func indexOperations(open []*operation.Operation, c Configuration) openOperations {
	b := openOperations{
		byHolder: map[string][]*operation.Operation{},
		creates:  map[string][]*operation.Operation{},
	}
	for _, op := range open {
		if op.OfDisks() {
			b.exchanges = append(b.exchanges, op)
			continue
		}
		b.open = append(b.open, op)
		if !op.OfGuest() {
			continue
		}
		if op.Holder != nil {
			address := c.Destination(op.Holder.Addr).String()
			b.byHolder[address] = append(b.byHolder[address], op)
		}
		if at, ok := op.BeganAt(); ok && op.Is(operation.Create) {
			address := c.Destination(at).String()
			b.creates[address] = append(b.creates[address], op)
			b.claims = append(b.claims, op.Detail)
		}
	}
	return b
}

// records are the operations that belong to one change. One goroutine has them at a time.
type records struct {
	settles  []*operation.Operation // they end when the change has succeeded, and its outcome is stored
	resumes  *operation.Operation   // among them, a create that has made no guest, or half of one
	halfMade bool
	owed     *operation.Operation // its guest's restart
	away     *operation.Operation // its replace, until the new guest is back
	uptime   time.Duration        // of a guest that is not back from that
	reverted bool                 // the change failed, and its revert has ended
	stillUp  bool                 // the change failed, and left its guest running

	rebuilding *operation.Operation
	carrying   *operation.Operation
	abandons   []*operation.Operation // a rebuild or a carry that ends since its guest leaves the state

	unfinished  bool // the plan's Unfinished
	hasCommands bool // provisioners follow its create, and may read its addresses
	followed    bool // another guest, or another provider's object, follows it and may count on its having booted

	waited      time.Duration // of the run's ReadyTimeout, for its agent
	unaddressed bool          // its agent answers, but no longer with the addresses that its value keeps

	left       operation.Leftover // what the change has left out of force
	staysOwed  bool               // the restart is for a leftover, and this run does not do it
	unrecorded bool               // the journal does not have that leftover yet

	former *formerDisks // of a VM that exists

	firstConfig *cty.Value   // as the plan saw it, if it had unknown values
	echoing     impact.Parts // what the plan leaves out as echoes, with the values that were written
	memo        *memo        // the echoes that still hold
	outdated    bool         // the stored memo has more
}

func (a *Adapter) recordsOf(key string) *records {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.changes[key] == nil {
		a.changes[key] = &records{}
	}
	return a.changes[key]
}

func (r *records) settle(op *operation.Operation) {
	if !slices.Contains(r.settles, op) {
		r.settles = append(r.settles, op)
	}
}

func (r *records) unsettle(op *operation.Operation) {
	r.settles = slices.DeleteFunc(r.settles, func(other *operation.Operation) bool { return other == op })
}

// Finished returns the operations that have ended with a change that succeeded.
func (a *Adapter) Finished(it *review.Item) []journal.Operation {
	own := a.recordsOf(it.Key())
	ended := slices.Concat(own.settles, own.abandons)
	if it.Action == plan.Forget {
		return recordsIn(append(ended, own.owed, own.away))
	}
	if it.Action == plan.Delete {
		return recordsIn(append(ended, own.away))
	}
	return recordsIn(ended)
}

func recordsIn(operations []*operation.Operation) (list []journal.Operation) {
	for _, op := range operations {
		if op != nil {
			list = append(list, op.Record)
		}
	}
	return list
}

// detail starts the record of an operation on a guest of this instance's server.
func (in *instance) detail(g guest.Guest, id guest.Identity) operation.Detail {
	return operation.Detail{
		Identity: id, Cluster: in.pve.Endpoint(), Provider: in.provider.String(), Node: g.Node, Name: g.Name,
	}
}

// begin records a change, durably, before the first write for it. It takes the
// place of an operation that the change would settle, whose guest has been seen to.
func (in *instance) begin(ctx context.Context, kind journal.Kind, d operation.Detail) (*operation.Operation, error) {
	op := &operation.Operation{}
	// While a guest's commands are still to run, only its open create tells it from one that is to be replaced.
	keepsCreate := kind == operation.Update && in.unfinished
	reusable := func(o *operation.Operation) bool {
		return !o.Is(operation.Revert) && (!keepsCreate || !o.Is(operation.Create))
	}
	if i := slices.IndexFunc(in.settles, reusable); i >= 0 {
		op = in.settles[i]
	}
	op.Record.Kind = kind
	op.Detail = d
	if err := in.write(ctx, op, in.address); err != nil {
		return nil, err
	}
	in.settle(op)
	return op, nil
}

// write records an operation's present step, under the address that its guest has now.
func (a *Adapter) write(ctx context.Context, op *operation.Operation, address string) error {
	record, err := op.Encode()
	if err != nil {
		return err
	}
	before := op.Record
	moved := record.Address != address
	if moved {
		record = record.At(address)
	}
	if record, err = a.supervisor.Write(ctx, record); err != nil {
		return err
	}
	op.Record = record
	if moved {
		return a.supervisor.Close(ctx, before)
	}
	return nil
}

// close records that operations have ended. Any of them may be nil.
func (a *Adapter) close(ctx context.Context, operations ...*operation.Operation) error {
	return a.supervisor.Close(ctx, recordsIn(operations)...)
}

// giveUp closes the operation of a change that failed, and is known to have left nothing to settle.
func (in *instance) giveUp(ctx context.Context, op *operation.Operation) error {
	in.unsettle(op)
	return in.close(ctx, op)
}

// mention says that an unsettled change is being dealt with.
func (in *instance) mention(op *operation.Operation) {
	if !in.opts.Check && !slices.Contains(in.settles, op) {
		r := op.Record
		in.say(op.Guest(), "settling the %s that %s began at %s", r.Kind, r.Who, r.Time.Format(time.RFC3339))
	}
}
