package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// newestFormat is the latest that we read. Format 2 adds the entries "open" and "close".
	newestFormat = 2
	// maxSpent bounds the digests that are remembered. A plan expires long before it is forgotten.
	maxSpent = 1000
)

// batch is what one write adds to the log.
type batch struct {
	Format  int     `json:"format"`
	Run     string  `json:"run"`
	Entries []entry `json:"entries"`
}

// entry has exactly one field set.
type entry struct {
	Open    *Operation `json:"open,omitempty"`    // format 2: an operation that Begin and Owe can't hold
	Close   *Operation `json:"close,omitempty"`   // format 2: ends an Open
	Begin   *intent    `json:"begin,omitempty"`   // a change is about to start
	Settle  *reference `json:"settle,omitempty"`  // ends a Begin
	Owe     *restart   `json:"owe,omitempty"`     // a restart is owed
	Pay     *reference `json:"pay,omitempty"`     // ends an Owe
	Spend   string     `json:"spend,omitempty"`   // the digest of a plan that was applied
	Outcome *Outcome   `json:"outcome,omitempty"` // edits that the saved state may lack
	Saved   []string   `json:"saved,omitempty"`   // the IDs of outcomes that the saved state has
}

// intent is a change as format 1 has it.
type intent struct {
	Address  string          `json:"address"`
	Action   Kind            `json:"action"`
	Provider string          `json:"provider,omitempty"`
	Who      string          `json:"who,omitempty"`
	Time     time.Time       `json:"time"`
	Detail   json.RawMessage `json:"detail,omitempty"`
}

// restart is a restart as format 1 has it.
type restart struct {
	Address string          `json:"address"`
	Reasons []string        `json:"reasons,omitempty"`
	Time    time.Time       `json:"time"`
	Detail  json.RawMessage `json:"detail,omitempty"`
}

// reference names one intent or restart. With its time, an entry that is read
// late can't close a newer one for the same address.
type reference struct {
	Address string    `json:"address"`
	Time    time.Time `json:"time"`
}

func (r reference) String() string { return r.Address + " " + r.Time.UTC().Format(time.RFC3339Nano) }

// fitsFormatOne reports whether the first release would understand the operation.
func (op Operation) fitsFormatOne() bool {
	return op.Key == "" && (op.Kind == Restart || op.Kind.isChange())
}

func opening(op Operation) entry {
	switch {
	case !op.fitsFormatOne():
		return entry{Open: &op}
	case op.Kind == Restart:
		return entry{Owe: &restart{op.Address, op.Reasons, op.Time, op.Detail}}
	}
	return entry{Begin: &intent{op.Address, op.Kind, op.Provider, op.Who, op.Time, op.Detail}}
}

func closing(op Operation) entry {
	switch {
	case !op.fitsFormatOne():
		return entry{Close: &Operation{Kind: op.Kind, Address: op.Address, Key: op.Key, Time: op.Time}}
	case op.Kind == Restart:
		return entry{Pay: &reference{op.Address, op.Time}}
	}
	return entry{Settle: &reference{op.Address, op.Time}}
}

// opened returns the operation that e opens, or nil.
func (e entry) opened() *Operation {
	if i := e.Begin; i != nil {
		return &Operation{
			Kind: i.Action, Address: i.Address, Provider: i.Provider, Who: i.Who, Time: i.Time, Detail: i.Detail,
		}
	}
	if r := e.Owe; r != nil {
		return &Operation{Kind: Restart, Address: r.Address, Reasons: r.Reasons, Time: r.Time, Detail: r.Detail}
	}
	return e.Open
}

// closed returns as much of the operation that e closes as names it, or nil.
func (e entry) closed() *Operation {
	if r := e.Settle; r != nil {
		return &Operation{Address: r.Address, Time: r.Time}
	}
	if r := e.Pay; r != nil {
		return &Operation{Kind: Restart, Address: r.Address, Time: r.Time}
	}
	return e.Close
}

func formatOf(entries []entry) int {
	if slices.ContainsFunc(entries, func(e entry) bool { return e.Open != nil || e.Close != nil }) {
		return 2
	}
	return 1
}

func (e entry) valid() bool {
	unaddressed := func(c Change) bool { return c.Edit.Addr.Resource.Type == "" }
	if e.Outcome != nil && slices.ContainsFunc(e.Outcome.Changes, unaddressed) {
		return false
	}
	return e.opened() != nil || e.closed() != nil || e.Spend != "" || e.Outcome != nil || len(e.Saved) > 0
}

func decodeBatch(text []byte) (batch, error) {
	var head struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(text, &head) != nil || head.Format < 1 {
		return batch{}, errors.New("it is not a batch of journal entries")
	}
	if head.Format > newestFormat {
		return batch{}, fmt.Errorf("it has format %d, which needs a newer fleet.vms; this one reads up to format %d",
			head.Format, newestFormat)
	}
	var b batch
	if json.Unmarshal(text, &b) != nil || slices.ContainsFunc(b.Entries, func(e entry) bool { return !e.valid() }) {
		return batch{}, errors.New("one of its entries is not valid")
	}
	return b, nil
}

// content is what a sequence of entries comes to. Applying an entry twice does
// no harm, as a write that seemed to fail may have succeeded.
type content struct {
	operations map[slot]Operation
	spent      []string
	outcomes   []Outcome
	seen       map[string]bool // the ID of every outcome, saved or not
	begun      map[string]bool // every operation that was opened, closed or not, by its reference
}

func newContent() content {
	return content{operations: map[slot]Operation{}, seen: map[string]bool{}, begun: map[string]bool{}}
}

func (c *content) apply(e entry) {
	switch opened, closed := e.opened(), e.closed(); {
	case opened != nil:
		c.begun[reference{opened.Address, opened.Time}.String()] = true
		if !c.operations[opened.slot()].Time.After(opened.Time) {
			c.operations[opened.slot()] = *opened
		}
	case closed != nil:
		if c.holds(*closed) {
			delete(c.operations, closed.slot())
		}
	case e.Spend != "":
		if !slices.Contains(c.spent, e.Spend) {
			c.spent = append(c.spent[max(0, len(c.spent)+1-maxSpent):], e.Spend)
		}
	case e.Outcome != nil:
		if !c.seen[e.Outcome.ID] {
			c.seen[e.Outcome.ID] = true
			outcome := *e.Outcome
			if outcome.Of != nil && c.begun[outcome.Of.String()] {
				outcome.Of = nil
			}
			c.outcomes = append(c.outcomes, outcome)
		}
	default:
		saved := map[string]bool{}
		for _, id := range e.Saved {
			saved[id], c.seen[id] = true, true
		}
		c.outcomes = slices.DeleteFunc(c.outcomes, func(o Outcome) bool { return saved[o.ID] })
	}
}

// lasting returns the entries that outlive a save of the state.
func (c *content) lasting() []entry {
	var entries []entry
	for _, op := range c.sorted() {
		entries = append(entries, opening(op))
	}
	for _, digest := range c.spent {
		entries = append(entries, entry{Spend: digest})
	}
	return entries
}

// entries returns the fewest entries that come to c.
func (c *content) entries() []entry {
	entries := c.lasting()
	for _, outcome := range c.outcomes {
		entries = append(entries, entry{Outcome: &outcome})
	}
	return entries
}
