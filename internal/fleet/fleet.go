// Package fleet is the policy of a fleet, apart from any provider: which address is whose VM, whether
// the inventory and the tfvars agree, what needs consent, and whether a plan is the one that was approved.
//
// Judge is the way in. It is pure: it does no I/O, changes nothing that it is given, and its
// work is linear in the size of the fleet.
package fleet

import (
	"cmp"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
)

// Verdict is what a check found. Any refusal stops the run before its first write.
type Verdict struct {
	Refusals fault.List
	Warnings fault.List
	Remarks  []Remark
	Missing  []string // the consents that would lift some of the refusals
	Digest   string   // set by Judge alone
	Parts    Parts    // likewise
}

// Remark is something that a check passed over. It is no fault, but belongs in the log.
type Remark struct {
	Text string
	ByVM map[string]string // the same for each VM that it is about, for a caller that has no log
}

// Add appends what another check found.
func (v *Verdict) Add(o Verdict) {
	v.Refusals = append(v.Refusals, o.Refusals...)
	v.Warnings = append(v.Warnings, o.Warnings...)
	v.Missing = append(v.Missing, o.Missing...)
	v.Remarks = append(v.Remarks, o.Remarks...)
}

func (v *Verdict) file(f *fault.Fault, refuse bool) {
	if refuse {
		v.Refusals = append(v.Refusals, f)
	} else {
		v.Warnings = append(v.Warnings, f)
	}
}

// about ties f to the object that an item changes.
func about(it *review.Item, f *fault.Fault) *fault.Fault {
	f.VM, f.Address = it.VM, it.Addr.String()
	f.Place = cmp.Or(f.Place, it.Place)
	return f
}

// subject names an item's object in a sentence.
func subject(it *review.Item) string {
	if it.IsVM() {
		return "VM " + strconv.Quote(it.VM)
	}
	return it.Key()
}

// and joins words as a sentence would.
func and(words []string) string {
	if n := len(words); n > 1 {
		return strings.Join(words[:n-1], ", ") + " and " + words[n-1]
	}
	return strings.Join(words, "")
}

// few is and for a remark on many VMs: it cuts a long list short. It is not for a refusal.
func few(words []string) string {
	const most = 8
	if n := len(words); n > most {
		return strings.Join(words[:most-1], ", ") + " and " + strconv.Itoa(n-most+1) + " more"
	}
	return and(words)
}
