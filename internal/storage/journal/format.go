package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// format is the version of the batches that we write, and the only one that we read.
	format = 1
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
	Begin   *Intent    `json:"begin,omitempty"`
	Settle  *reference `json:"settle,omitempty"`
	Owe     *Restart   `json:"owe,omitempty"`
	Pay     *reference `json:"pay,omitempty"`
	Spend   string     `json:"spend,omitempty"`
	Outcome *Outcome   `json:"outcome,omitempty"`
	Saved   []string   `json:"saved,omitempty"`
}

// reference names one intent or restart. With its time, an entry that is read
// late can't close a newer one for the same address.
type reference struct {
	Address string    `json:"address"`
	Time    time.Time `json:"time"`
}

func (e entry) valid() bool {
	if e.Outcome != nil && slices.ContainsFunc(e.Outcome.Changes, func(c Change) bool { return c.Edit.Addr.Resource.Type == "" }) {
		return false
	}
	return e.Begin != nil || e.Settle != nil || e.Owe != nil || e.Pay != nil || e.Spend != "" || e.Outcome != nil || len(e.Saved) > 0
}

func decodeBatch(text []byte) (batch, error) {
	var head struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(text, &head) != nil || head.Format == 0 {
		return batch{}, errors.New("it is not a batch of journal entries")
	}
	if head.Format != format {
		return batch{}, fmt.Errorf("it has format %d, which needs a newer fleet.vms; this one reads format %d", head.Format, format)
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
	intents  map[string]Intent
	restarts map[string]Restart
	spent    []string
	outcomes []Outcome
	seen     map[string]bool // the ID of every outcome, saved or not
}

func newContent() content {
	return content{intents: map[string]Intent{}, restarts: map[string]Restart{}, seen: map[string]bool{}}
}

func (c *content) apply(e entry) {
	switch {
	case e.Begin != nil:
		if !c.intents[e.Begin.Address].Time.After(e.Begin.Time) {
			c.intents[e.Begin.Address] = *e.Begin
		}
	case e.Settle != nil:
		if c.intents[e.Settle.Address].Time.Equal(e.Settle.Time) {
			delete(c.intents, e.Settle.Address)
		}
	case e.Owe != nil:
		if !c.restarts[e.Owe.Address].Time.After(e.Owe.Time) {
			c.restarts[e.Owe.Address] = *e.Owe
		}
	case e.Pay != nil:
		if c.restarts[e.Pay.Address].Time.Equal(e.Pay.Time) {
			delete(c.restarts, e.Pay.Address)
		}
	case e.Spend != "":
		if !slices.Contains(c.spent, e.Spend) {
			c.spent = append(c.spent[max(0, len(c.spent)+1-maxSpent):], e.Spend)
		}
	case e.Outcome != nil:
		if !c.seen[e.Outcome.ID] {
			c.seen[e.Outcome.ID], c.outcomes = true, append(c.outcomes, *e.Outcome)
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
	for _, intent := range sortedValues(c.intents) {
		entries = append(entries, entry{Begin: &intent})
	}
	for _, restart := range sortedValues(c.restarts) {
		entries = append(entries, entry{Owe: &restart})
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
