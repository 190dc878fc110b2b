package fleet

import (
	"slices"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

func TestConsentIsRead(t *testing.T) {
	c := must(ParseConsent([]string{` ID01 : Detach, a.b["x:y,*\""]:destroy,`, "id01:detach", "", `module.vm[ "a" ]:replace`}))
	if want := []string{`a.b["x:y,*\""]:destroy`, "id01:detach", `module.vm["a"]:replace`}; !slices.Equal(c.List(), want) {
		t.Errorf("got %q, want %q", c.List(), want)
	}
	for text, words := range map[string]string{
		"id01":                   "is not NAME:ACTION",
		":destroy":               "is not NAME:ACTION",
		"a:destroy b:destroy":    "is not NAME:ACTION",
		"id01:destroi":           `Did you mean "destroy"?`,
		"*:destroy":              "wildcard",
		"module.vm[*]:destroy":   "wildcard",
		"module.vm[a]:destroy":   "A key needs its quotes",
		`module.vm["a]:destroy`:  "is not NAME:ACTION",
		"id01:destroy,km01:100%": `"km01:100%" names no action`,
	} {
		_, err := ParseConsent([]string{text})
		says(t, err, words)
	}
}

func on(server string) addr.ProviderConfig {
	return addr.ProviderConfig{Alias: "server", Key: addr.StringKey(server)}
}

func TestGuards(t *testing.T) {
	replaced := guest("id01", plan.Change{
		Action: plan.Replace, Protected: true, ForcedBy: []cty.Path{cty.GetAttrPath("vm_id"), cty.GetAttrPath("key")},
		Before: value(`{vm_id = 1, key = "old"}`), After: value(`{vm_id = 2, key = "new"}`), Sensitive: []cty.Path{cty.GetAttrPath("key")},
	})
	left := plan.Change{Action: plan.Delete, Cause: plan.Unconfigured}
	vanished := plan.Change{Action: plan.Create, Cause: plan.Vanished}
	detaching := guest("id01", plan.Change{Action: plan.Update}, review.Effect{Detaches: []string{"scsi2"}})
	file := func(c plan.Change) *review.Item {
		c.Addr = must(addr.ParseInstance(`local_file.f["a"]`))
		return &review.Item{Change: &c, Cause: c.Cause}
	}
	moved := guest("id01", plan.Change{Action: plan.Create, Cause: plan.Vanished, StoredProvider: on("a"), Provider: on("b")})
	moved.Server = review.OtherServer
	const unused = "Consent was not used"
	for name, tc := range map[string]struct {
		change                  *review.Item
		allow, refusal, warning string
	}{
		"a replace":              {replaced, "", "vm_id (1 -> 2) and key ((sensitive) -> (sensitive)) forces it", ""},
		"by its VM":              {replaced, "id01:replace", "", ""},
		"by its module":          {replaced, `module.vm["id01"]:replace`, "", ""},
		"by its address":         {replaced, replaced.Addr.String() + ":replace", "", ""},
		"by every module":        {replaced, "module.vm:replace", aborting, unused},
		"by another VM":          {replaced, "km01:replace", aborting, unused},
		"by another action":      {replaced, "id01:destroy", "vms_allow=id01:replace", unused},
		"a name with dots":       {guest("web.example", plan.Change{Action: plan.Replace}), "WEB.example:replace", "", ""},
		"a host's entry left":    {guest("id01", left), "id01:destroy", "vms_state=absent", ""},
		"no host's entry left":   {guest("km01", left), "km01:destroy", "", ""},
		"absent":                 {guest("id01", plan.Change{Action: plan.Delete, Cause: plan.Requested}), "", aborting, ""},
		"absent, with consent":   {guest("id01", plan.Change{Action: plan.Delete, Cause: plan.Requested}), "id01:destroy", "", ""},
		"any resource":           {file(left), "", `vms_allow=local_file.f["a"]:destroy`, ""},
		"by every instance":      {file(left), "local_file.f:destroy", aborting, unused},
		"a deposed object":       {file(plan.Change{Action: plan.Delete, Deposed: "1"}), `local_file.f["a"]:replace`, "", ""},
		"forgotten":              {guest("id01", plan.Change{Action: plan.Forget}), "", "id01:forget", ""},
		"forgotten with consent": {guest("id01", plan.Change{Action: plan.Forget}), "id01:forget", "", ""},
		"vanished":               {guest("id01", vanished), "", "id01:recreate", ""},
		"vanished, with consent": {guest("id01", vanished), "id01:recreate", "", ""},
		"a vanished file":        {file(vanished), "", "", ""},
		"detached":               {detaching, "", "would lose scsi2", ""},
		"detached with consent":  {detaching, "id01:detach", "", ""},
		"another server": {
			moved,
			"id01:recreate", `is on server "a", but the configuration now puts it on server "b"`, unused,
		},
		"a renamed server":     {guest("id01", plan.Change{Action: plan.Keep, StoredProvider: on("a"), Provider: on("b")}), "", "", ""},
		"a replace, half done": {guest("id01", vanished), "id01:replace", "", ""},
		"a new VM":             {guest("id01", plan.Change{Action: plan.Create, Provider: on("b")}), "", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := Guards{Entries: Entries{}, Targets: must(NewTargets(standard, []Host{{VM: "id01"}})), Consent: must(ParseConsent([]string{tc.allow}))}
			v := g.Check(planOf(tc.change))
			says(t, v.Refusals.Err(), tc.refusal)
			says(t, v.Warnings.Err(), tc.warning)
		})
	}
}

func TestDowntime(t *testing.T) {
	for name, tc := range map[string]struct {
		effect            review.Effect
		refused, deferred string
	}{
		"live":        {review.Effect{Running: true}, "", ""},
		"a restart":   {review.Effect{Running: true, Restart: review.Now}, "would go down", ""},
		"a stop":      {review.Effect{Running: true, Stops: true, NeedsOff: true}, "would go down", ""},
		"owed":        {review.Effect{Running: true, Owed: true}, "would go down", ""},
		"a disk move": {review.Effect{Running: true, Restart: review.Now, NeedsOff: true}, "would go down", "must be off"},
	} {
		t.Run(name, func(t *testing.T) {
			p := planOf(guest("id01", plan.Change{Action: plan.Update}, tc.effect))
			says(t, Guards{}.Check(p).Refusals.Err(), "")
			says(t, Guards{RefuseRestart: true}.Check(p).Refusals.Err(), tc.refused)
			says(t, Guards{DeferRestart: true}.Check(p).Refusals.Err(), tc.deferred)
		})
	}
}

func TestStraysAreOnlyWarnedOf(t *testing.T) {
	at := func(vm string) addr.Instance { return guest(vm, plan.Change{}).Addr }
	v := Guards{Entries: Entries{}, Targets: must(NewTargets(standard, nil))}.Check(&review.Review{Orphans: []plan.Orphan{
		{Addr: at("a")},
		{Addr: at("b"), Provider: on("old"), ProviderGone: true, Configured: true},
		{Addr: at("c"), Provider: on("old"), ProviderGone: true, Configured: true},
	}})
	if len(v.Refusals) != 0 || len(v.Warnings) != 2 {
		t.Fatalf("got %+v", v)
	}
	says(t, v.Warnings[0], "vms_allow=a:forget")
	says(t, v.Warnings[1], `b and c on server "old"`)
}

func TestPins(t *testing.T) {
	proxmox, local := must(addr.ParseProvider("bpg/proxmox")), must(addr.ParseProvider("local"))
	pins := must(ParsePins(map[string]string{"BPG/proxmox": "~> 0.111.0", "hashicorp/local": ""}))
	says(t, pins.Allow(proxmox, "0.111.1"), "")
	says(t, pins.Allow(local, ""), "")
	says(t, pins.Allow(addr.Builtin, ""), "")
	says(t, pins.Allow(proxmox, "0.112.0"), "allows only ~> 0.111.0")
	says(t, pins.Allow(proxmox, ""), "allows only")
	says(t, pins.Allow(must(addr.ParseProvider("example.com/bpg/proxmox")), "0.111.1"), "does not list")
	says(t, must(ParsePins(nil)).Allow(proxmox, "1.0.0"), "")
	says(t, must(ParsePins(map[string]string{})).Allow(proxmox, "1.0.0"), "does not list")
	_, err := ParsePins(map[string]string{"bpg/proxmox": "latest"})
	says(t, err, "latest")
}
