package claim_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"fleet.vms/internal/claim"
)

type (
	names = claim.Names
	has   = claim.Claim
)

var (
	web = names{"vm.web": "web"}
	db  = names{"vm.db": "db"}
)

func onNode(bytes int64) claim.Memory { return claim.Memory{"pve1": bytes} }

func placed(load, room int64) claim.Wish {
	return claim.Wish{Claim: has{Loads: onNode(load)}, Room: onNode(room)}
}

func TestWhatAWishWaitsFor(t *testing.T) {
	image, address := names{"file.image": ""}, names{"pve address 192.0.2.7": "web"}
	for name, c := range map[string]struct {
		wish  claim.Wish
		other has
		want  string
	}{
		"another guest":      {claim.Wish{Claim: has{Changes: web}}, has{Changes: db}, ""},
		"the same guest":     {claim.Wish{Claim: has{Changes: web}}, has{Changes: web}, "web"},
		"a read of a change": {claim.Wish{Reads: web}, has{Changes: web}, "web"},
		"a read of a use":    {claim.Wish{Reads: web}, has{Uses: web}, ""},
		"two uses":           {claim.Wish{Claim: has{Uses: image}}, has{Uses: image}, ""},
		"a use of a change":  {claim.Wish{Claim: has{Uses: image}}, has{Changes: image}, "file.image"},
		"a change of a use":  {claim.Wish{Claim: has{Changes: image}}, has{Uses: image}, "file.image"},
		"one address": {
			claim.Wish{Claim: has{Takes: address}}, has{Takes: address}, "the name, VMID or address of web",
		},
		"our last guest":   {claim.Wish{Claim: has{Last: "db"}}, has{Changes: web}, "db, which goes last"},
		"their last guest": {claim.Wish{Claim: has{Changes: web}}, has{Last: "db"}, "the restart of db"},
		"their home": {
			claim.Wish{Claim: has{Downs: names{"192.0.2.9": "db"}}}, has{LivesOn: []string{"192.0.2.9"}},
			"db, which goes last",
		},
		"our home": {
			claim.Wish{Claim: has{Changes: web, LivesOn: []string{"db"}}}, has{Downs: names{"db": "db"}},
			"the restart of db",
		},
		"room for both":     {placed(4, 10), has{Loads: onNode(6)}, ""},
		"room for one":      {placed(5, 10), has{Loads: onNode(6)}, "memory on node pve1"},
		"room for none":     {placed(11, 10), has{Loads: onNode(6)}, ""},
		"a given node":      {claim.Wish{Claim: has{Loads: onNode(5)}}, has{Loads: onNode(6)}, ""},
		"nothing to change": {claim.Wish{Reads: web}, has{Last: "db"}, ""},
	} {
		got := ""
		if _, obstacle := c.wish.Grant([]claim.Held{{}, {Claim: c.other, Who: "ada"}}); obstacle != nil {
			got = obstacle.What
			if obstacle.Holder.Who != "ada" && c.wish.Last == "" {
				t.Errorf("%s: the holder is %q, want ada", name, obstacle.Holder.Who)
			}
		}
		if got != c.want {
			t.Errorf("%s: waits for %q, want %q", name, got, c.want)
		}
	}
}

func TestPlacesAreSharedUnderTheLowestLimit(t *testing.T) {
	const waits = -1
	for name, c := range map[string]struct {
		least, most, limit int
		others             []has
		want               int
	}{
		"alone":                     {1, 3, 3, nil, 3},
		"beside one that has none":  {1, 3, 3, []has{{MaxDown: 1}}, 3},
		"what is left":              {1, 3, 4, []has{{Places: 1, MaxDown: 4}, {Places: 2, MaxDown: 4}}, 1},
		"their lower limit":         {1, 3, 4, []has{{Places: 1, MaxDown: 1}}, waits},
		"our lower limit":           {1, 1, 1, []has{{Places: 1, MaxDown: 4}}, waits},
		"too few for a group":       {2, 2, 3, []has{{Places: 2, MaxDown: 3}}, waits},
		"guests that are still off": {0, 2, 1, []has{{Places: 1, MaxDown: 1}}, 2},
	} {
		var others []claim.Held
		for _, other := range c.others {
			others = append(others, claim.Held{Claim: other})
		}
		granted, obstacle := claim.Wish{Claim: has{Places: c.most, MaxDown: c.limit}, LeastPlaces: c.least}.Grant(others)
		if obstacle != nil {
			granted.Places = waits
		}
		if granted.Places != c.want {
			t.Errorf("%s: got %d places, want %d", name, granted.Places, c.want)
		}
	}
}

func TestAClaimCoversOnlyWhatItHasHad(t *testing.T) {
	held := has{Changes: web, Uses: db, Places: 1}
	for _, c := range []struct {
		wish claim.Wish
		want bool
	}{
		{claim.Wish{Claim: has{Changes: web, Uses: db}, LeastPlaces: 1}, true},
		{claim.Wish{Claim: has{Uses: web}}, true},
		{claim.Wish{Claim: has{Changes: db}}, false},
		{claim.Wish{Claim: has{Takes: web}}, false},
		{claim.Wish{Claim: has{Downs: web}}, false},
		{claim.Wish{Claim: has{Last: "web"}}, false},
		{claim.Wish{LeastPlaces: 2}, false},
		{placed(1, 10), false},
	} {
		if got := held.Covers(c.wish); got != c.want {
			t.Errorf("%+v is covered: %t, want %t", c.wish, got, c.want)
		}
	}
}

// Runs of different releases may go on together, and each must understand the other's claim.
func TestAStoredClaimIsRead(t *testing.T) {
	const stored = `{"changes":{"vm.web":"web"},"uses":{"vm.db":"db"},"takes":{"pve name web":"web"},` +
		`"downs":{"web":"web"},"lives_on":["db"],"last":"ci","places":1,"max_down":2,` +
		`"loads":{"pve1":7},"who":"ada","since":"2026-03-02T09:14:07Z"}`
	want := claim.Held{Who: "ada", Since: time.Date(2026, 3, 2, 9, 14, 7, 0, time.UTC), Claim: has{
		Changes: web, Uses: db, Takes: names{"pve name web": "web"}, Downs: names{"web": "web"},
		LivesOn: []string{"db"}, Last: "ci", Places: 1, MaxDown: 2, Loads: onNode(7),
	}}
	var got claim.Held
	if err := json.Unmarshal([]byte(stored), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}
