package fleet

import (
	"strings"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func someParts() Parts {
	return Parts{
		Configuration: "hash", Providers: []ProviderPackage{{Version: "1.0.0", Hash: "h1:a"}}, Mode: []string{"restart=allow"},
		Targets: must(NewTargets(standard, []Host{{VM: "a"}, {VM: "b"}})).List(),
		Review: planOf(guest("a", plan.Change{
			Action: plan.Update, Sensitive: []cty.Path{cty.GetAttrPath("password")}, Config: value(`{vm_id = null}`),
			Before: value(`{id = "100", node = "pve1", cores = 2, password = "one", ipv4_addresses = ["192.0.2.1"]}`),
			After:  value(`{id = "100", node = "pve1", cores = 4, password = "two", ipv4_addresses = unknown}`),
		})),
	}
}

// A digest that one release printed must be accepted by the next, so this value changes only with digestFormat.
func TestTheDigestOfAPlanStaysTheSame(t *testing.T) {
	if got := someParts().Digest(noon); got != "t88k00-nyv048504zj67fg-pwd3hytm3fgjveqf221pmvdk48" {
		t.Errorf("got %s", got)
	}
}

// with sets one attribute of an object.
func with(object *cty.Value, name, source string) {
	attributes := object.AsValueMap()
	attributes[name] = value(source)
	*object = cty.ObjectVal(attributes)
}

func TestWhatADigestCovers(t *testing.T) {
	const changes = "What differs: the changes."
	for name, tc := range map[string]struct {
		edit func(*Parts, *review.Item)
		want string
	}{
		"the configuration":   {func(p *Parts, _ *review.Item) { p.Configuration = "other" }, "What differs: the configuration."},
		"a provider's hash":   {func(p *Parts, _ *review.Item) { p.Providers[0].Hash = "h1:b" }, "What differs: the providers."},
		"its version":         {func(p *Parts, _ *review.Item) { p.Providers[0].Version = "1.0.1" }, "What differs: the providers."},
		"a target":            {func(p *Parts, _ *review.Item) { p.Targets = p.Targets[:1] }, "What differs: the targets."},
		"a consent":           {func(p *Parts, _ *review.Item) { p.Consent = must(ParseConsent([]string{"a:detach"})) }, "the consents"},
		"two parts":           {func(p *Parts, _ *review.Item) { p.Mode, p.Targets = nil, nil }, "the targets; the consents or the mode."},
		"a new value":         {func(_ *Parts, c *review.Item) { with(&c.After, "cores", "8") }, changes},
		"an old value":        {func(_ *Parts, c *review.Item) { with(&c.Before, "cores", "1") }, changes},
		"the impact":          {func(_ *Parts, c *review.Item) { c.Restart = review.Now }, changes},
		"a note of no loss":   {func(_ *Parts, c *review.Item) { c.Notes = []review.Note{{Kind: review.HardStop}} }, ""},
		"a volume erased":     {func(_ *Parts, c *review.Item) { c.Erases = []review.Volume{{ID: "v"}} }, changes},
		"which VM":            {func(_ *Parts, c *review.Item) { with(&c.Before, "id", `"7"`); with(&c.After, "id", `"7"`) }, changes},
		"a secret that stays": {func(_ *Parts, c *review.Item) { with(&c.After, "password", `"one"`) }, changes},
		"a pinned VMID":       {func(_ *Parts, c *review.Item) { with(&c.Config, "vm_id", "7"); with(&c.After, "vm_id", "7") }, changes},

		"not a secret's value":     {func(_ *Parts, c *review.Item) { with(&c.After, "password", `"three"`) }, ""},
		"not the agent's report":   {func(_ *Parts, c *review.Item) { with(&c.Before, "ipv4_addresses", "[]") }, ""},
		"not a move by HA":         {func(_ *Parts, c *review.Item) { with(&c.Before, "node", `"pve2"`); with(&c.After, "node", `"pve2"`) }, ""},
		"not a VMID of our choice": {func(_ *Parts, c *review.Item) { with(&c.After, "vm_id", "7") }, ""},
		"not the targets' order":   {func(p *Parts, _ *review.Item) { p.Targets = []addr.Target{p.Targets[1], p.Targets[0]} }, ""},
		"not what is kept": {func(p *Parts, c *review.Item) {
			p.Review = planOf(c, guest("b", plan.Change{Action: plan.Keep, Before: c.Before, After: c.Before}))
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			parts := someParts()
			gate := Approval{Approve: parts.Digest(noon), MaxAge: time.Hour}
			tc.edit(&parts, parts.Review.Items[0])
			says(t, gate.Pass(parts, noon.Add(time.Minute), false), tc.want)
		})
	}
}

func TestGate(t *testing.T) {
	parts := someParts()
	digest := parts.Digest(noon)
	pass := func(g Approval, after time.Duration) error {
		g.MaxAge = time.Hour
		return g.Pass(parts, noon.Add(after), false)
	}
	says(t, pass(Approval{Approve: digest, Require: true}, time.Hour), "")
	says(t, pass(Approval{Approve: digest}, time.Hour+time.Second), "too old")
	says(t, pass(Approval{Approve: digest}, -time.Hour), "from the future")
	says(t, pass(Approval{Approve: digest[:len(digest)-1]}, 0), "is not a digest")
	says(t, pass(Approval{}, 0), "")
	says(t, pass(Approval{Require: true}, 0), "needs approval")
	says(t, pass(Approval{Require: true, Check: true}, 0), "")
	says(t, Approval{Require: true}.Pass(Parts{Review: planOf(guest("a", plan.Change{Action: plan.Keep}))}, noon, false), "")

	respelt := Approval{Approve: " " + strings.ToUpper(digest) + "\r\n", MaxAge: time.Hour}
	says(t, respelt.Pass(parts, noon, false), "")
	says(t, respelt.Pass(parts, noon, true), "used before")
	if respelt.Digest() != digest {
		t.Errorf("it would be spent as %q", respelt.Digest())
	}
}

func TestNoOtherTextPasses(t *testing.T) {
	parts := someParts()
	digest := parts.Digest(noon)
	for i := range digest {
		for _, c := range "0123456789abcdefghijklmnopqrstuvwxyz" {
			for _, other := range []string{digest[:i] + string(c) + digest[i+1:], digest[:i] + string(c) + digest[i:]} {
				if other != digest && (Approval{Approve: other, MaxAge: time.Hour}).Pass(parts, noon, false) == nil {
					t.Errorf("%s passes for %s", other, digest)
				}
			}
		}
	}
}
