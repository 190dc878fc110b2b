package fleet

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plain"
)

// A digest is TIME-HINTS-CHECK. Only the check decides. The hints are short
// hashes of the parts, there to say which of them differs.
const (
	digestFormat = "fleet.vms digest 1"
	hintLength   = 3
	checkLength  = 26 // 130 bits
)

var (
	digits    = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)
	partNames = [...]string{"the configuration", "the providers", "the targets",
		"the consents or the mode", "the changes"}
)

// agentReported are a guest's attributes that its agent reports. They change
// whenever the guest starts a container, and no plan sets them.
var agentReported = []string{
	"ipv4_addresses", "ipv6_addresses", "mac_addresses", "network_interface_names", "ipv4", "ipv6",
}

// ProviderPackage is one provider as a run uses it.
type ProviderPackage struct {
	Provider      addr.Provider
	Version, Hash string
}

// Parts are all that a digest vouches for. The order within a list does not count.
type Parts struct {
	// Configuration is a hash of the configuration's files. It must not cover
	// the tfvars, which hold secrets and other hosts' entries.
	Configuration string
	Providers     []ProviderPackage
	Targets       []addr.Target
	Consent       Consent
	Mode          []string // each other option that bears on what an apply does, as in "restart=defer"
	Review        *review.Review

	Variables string // a hash of the variables. It is for a PlayPlan, and no part of a digest.
}

// Digest returns the short text that stands for this plan, made at the given time.
func (p Parts) Digest(at time.Time) string { return p.hashes().digest(at) }

type partHashes [len(partNames)][sha256.Size]byte

func (p Parts) hashes() partHashes {
	var targets []string
	for _, t := range p.Targets {
		targets = append(targets, t.String())
	}
	changes := map[string]any{}
	for _, it := range p.Review.Items {
		if inDigest(it) {
			changes[it.Key()] = []any{p.Review.Endpoints[it.Provider], approvedFields(it)}
		}
	}
	consents := [][]string{p.Consent.List(), set(p.Mode)}
	var out partHashes
	for i, part := range []any{p.Configuration, p.providers(), set(targets), consents, changes} {
		out[i] = sha256.Sum256(encode(part))
	}
	return out
}

func (p Parts) providers() []string {
	var all []string
	for _, pkg := range p.Providers {
		all = append(all, pkg.Provider.String()+" "+pkg.Version+" "+pkg.Hash)
	}
	return set(all)
}

// inDigest reports whether a digest has an item.
// Free memory never stands still. So it holds a placed guest's source, but not its node or its download.
func inDigest(it *review.Item) bool { return it.Changes() && (it.Guest || !it.Placed) }

func movedFrom(it *review.Item) string {
	if it.MovedFrom == nil {
		return ""
	}
	return it.MovedFrom.String()
}

func (h partHashes) hint(part int) string { return digits.EncodeToString(h[part][:])[:hintLength] }

func (h partHashes) digest(at time.Time) string {
	stamp, hints := strconv.FormatInt(at.Unix(), 36), ""
	for part := range h {
		hints += h.hint(part)
	}
	check := sha256.Sum256(fmt.Appendf(nil, "%s %s %x", digestFormat, stamp, h))
	return stamp + "-" + hints + "-" + digits.EncodeToString(check[:])[:checkLength]
}

// approvedFields is what an approver agreed to of an item: which object, what is done to it,
// what that does to the guest, and each attribute that differs. So a VM that HA
// moves in between is still the same plan. Of a secret it holds only that it changes.
func approvedFields(it *review.Item) any {
	before, _ := plain.Value(it.Before, it.Sensitive...).(map[string]any)
	after, _ := plain.Value(it.After, it.Sensitive...).(map[string]any)
	was, will := fields(it.Before), fields(it.After)
	differences := map[string][2]any{}
	for _, side := range []map[string]cty.Value{was, will} {
		for name := range side {
			a, inBefore := was[name]
			b, inAfter := will[name]
			if (!inBefore || !inAfter || !a.RawEquals(b)) && !leftOut(it, name) {
				differences[name] = [2]any{before[name], after[name]}
			}
		}
	}
	var erased []string
	for _, v := range it.Erases {
		erased = append(erased, erasure(v))
	}
	approved := []any{
		it.Action, it.Cause, it.CreateFirst, it.Provider.String(), movedFrom(it), it.ImportID, before["id"],
		differences, it.Impact, it.Restarts(), it.Stops, it.Owed, set(it.Detaches), set(erased),
	}
	for _, c := range it.Commands {
		approved = append(approved, []any{c.OnDestroy, c.Continues, c.Arguments})
	}
	for _, v := range it.Reattaches {
		approved = append(approved, []any{"attaches", v.ID, v.Drive})
	}
	if it.Rebuild != nil || len(it.Keeps) > 0 { // Any other plan keeps the digest that it had in the first release.
		approved = append(approved, exchanged(it))
	}
	return approved
}

// exchanged spells the volumes that an item keeps and the disks that it renews. It must not be reworded either.
func exchanged(it *review.Item) []string {
	var lines []string
	for _, v := range it.Keeps {
		lines = append(lines, fmt.Sprintf("keeps %s %s", v.Drive, v.ID))
	}
	if it.Rebuild != nil {
		for _, d := range it.Rebuild.Disks {
			blank := d.Origin == review.Blank
			lines = append(lines,
				fmt.Sprintf("renews %s %t %q %s %dG %q", d.Drive, blank, d.From, d.Store, d.SizeGB, d.Made))
		}
	}
	return set(lines)
}

// erasure spells a volume as digestFormat has it. It is no message, and must not be reworded.
func erasure(v review.Volume) string {
	where := cmp.Or(v.Drive, "not attached to it, but named for its VMID")
	return "erases " + v.ID + " (" + strings.TrimSuffix(where+", "+v.Size, ", ") + ")"
}

// leftOut reports whether an attribute may differ between two plans that mean the same.
func leftOut(it *review.Item, name string) bool {
	chosenByUs := name == "vm_id" && text(fields(it.Config)[name]) == "" ||
		it.Placed && (name == "node_name" || name == "clone")
	return it.Guest && (chosenByUs || slices.Contains(agentReported, name))
}

func set(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// encode returns plain data as JSON, whose maps are sorted.
func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("plain data is not JSON: %v", err))
	}
	return data
}
