package fleet

import (
	"encoding/json"
	"testing"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// replaceForAnImage is the plan of a guest whose image a shared resource has yet to make.
func replaceForAnImage() Parts {
	p := someParts()
	p.Variables = "variables"
	p.Consent = must(ParseConsent([]string{"a:replace"}))
	it := guest("a", plan.Change{
		Action: plan.Replace,
		Config: value(`{cores = 4, disk = [{size = 8, image = unknown}]}`),
		Before: value(`{id = "100", cores = 2, disk = [{size = 8, image = "old"}]}`),
		After:  value(`{id = unknown, cores = 4, disk = [{size = 8, image = unknown}]}`),
	})
	it.Stops, it.Erases = true, []review.Volume{{ID: "v"}}
	p.Review = planOf(it)
	return p
}

func TestWhatABatchMayApply(t *testing.T) {
	const changes = "What differs: the changes of a."
	type item = review.Item
	known := func(it *item) { with(&it.After, "disk", `[{size = 8, image = "new"}]`) }
	for name, tc := range map[string]struct {
		edit func(*Parts, *item)
		want string
	}{
		"the same change":  {func(*Parts, *item) {}, ""},
		"a value is known": {func(_ *Parts, it *item) { known(it) }, ""},
		"and needs no replace": {func(_ *Parts, it *item) {
			it.After = value(`{id = "100", cores = 4, disk = [{size = 8, image = "old"}]}`)
			it.Action, it.Stops, it.Erases, it.Restart = plan.Update, false, nil, review.Now
		}, ""},
		"another host's edit": {func(p *Parts, _ *item) { p.Variables = "edited" }, ""},
		"another's consent":   {func(p *Parts, _ *item) { p.Consent = must(ParseConsent([]string{"b:detach"})) }, ""},

		"a value after an edit": {func(p *Parts, it *item) { known(it); p.Variables = "edited" }, changes},
		"the value beside it":   {func(_ *Parts, it *item) { with(&it.After, "disk", `[{size = 9, image = "new"}]`) }, changes},
		"drift":                 {func(_ *Parts, it *item) { with(&it.Before, "cores", "1") }, changes},
		"another guest":         {func(_ *Parts, it *item) { with(&it.Before, "id", `"7"`) }, changes},
		"another volume":        {func(_ *Parts, it *item) { it.Erases = []review.Volume{{ID: "w"}} }, changes},
		"a detach":              {func(_ *Parts, it *item) { it.Detaches = []string{"scsi1"} }, changes},
		"a destroy":             {func(_ *Parts, it *item) { it.Action = plan.Delete }, changes},
		"a move":                {func(_ *Parts, it *item) { it.MovedFrom = &addr.Instance{} }, changes},
		"one more change": {func(p *Parts, it *item) {
			p.Review = planOf(it, guest("c", plan.Change{Action: plan.Create, After: it.After}))
		}, "the changes of c."},
		"the configuration": {func(p *Parts, _ *item) { p.Configuration = "other" }, "differs: the configuration."},
		"a provider":        {func(p *Parts, _ *item) { p.Providers[0].Hash = "h1:b" }, "differs: the providers."},
		"the mode":          {func(p *Parts, _ *item) { p.Mode = nil }, "the consents or the mode."},
		"a consent":         {func(p *Parts, _ *item) { p.Consent = must(ParseConsent([]string{"a:detach"})) }, "the consents"},
	} {
		t.Run(name, func(t *testing.T) {
			var play PlayPlan
			if err := json.Unmarshal(encode(replaceForAnImage().PlayPlan("digest", nil)), &play); err != nil {
				t.Fatal(err)
			}
			batch := replaceForAnImage()
			it := batch.Review.Items[0]
			tc.edit(&batch, it)
			hosts := []Host{{VM: "a"}, {VM: "b"}}
			goal := Goal{
				Hosts: hosts[:1], PlayHosts: hosts, Targets: must(NewTargets(standard, hosts[:1])), Consent: batch.Consent,
			}
			says(t, play.admit(batch, goal).Refusals.Err(), tc.want)
			play.Strike(it)
			says(t, play.admit(batch, goal).Refusals.Err(), "the changes of a")
		})
	}
}
