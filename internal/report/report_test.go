package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

func TestFaultsAreFolded(t *testing.T) {
	place := fault.Place{File: "prod.tfvars", Line: 14}
	faults := fault.List{fault.New(fault.Guard, "VM would be replaced", "Why.").In(place).Then("Undo it.")}
	for i := range 40 {
		vm := fmt.Sprintf("vm%02d", i)
		faults = append(faults, &fault.Fault{Summary: "Node is down", VM: vm})
		faults = append(faults, &fault.Fault{Summary: "Locked", Detail: vm + " is locked.", VM: vm})
	}
	texts := strings.Split(Errors(faults), "\n\n")
	if len(texts) != 3+mostInFull {
		t.Fatalf("got %q", texts)
	}
	for i, want := range map[int]string{
		0: "Error: VM would be replaced (prod.tfvars line 14)\nWhy.\nUndo it.", 1: "vm18, vm19 and 20 more.",
		2: "Error: Locked\nvm00 is locked.", 12: "There are 30 more of this kind, for vm10, vm11",
	} {
		if !strings.Contains(texts[i], want) {
			t.Errorf("got %q, want %q in it", texts[i], want)
		}
	}
}

func TestLinesTellAGuestFromWhatGoesWithIt(t *testing.T) {
	got := Lines([]Change{
		{VM: "a", Address: "vm.a", Action: "create", Impact: review.ImpactCreate},
		{VM: "a", Address: "ha.a", Action: "create", Impact: review.ImpactCreate},
	})
	if diff := cmp.Diff([]string{"vm.a  CREATE", "ha.a  CREATE"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestChangesAsText(t *testing.T) {
	cores := []review.Reason{{Subject: "cores", Before: "4", After: "8"}}
	changes := []Change{
		{
			VM: "id01", Action: "update", Impact: review.ImpactRestart, Reasons: Reasons(cores),
			Details: []Detail{{Attribute: "cores", Before: 4, After: 8, Impact: review.ImpactRestart, Source: review.Edit}},
			Notes:   []string{"memory is pending"}, Status: Applied,
		},
		{Address: "a.b[0]", Action: "create", Impact: review.ImpactCreate, NeededBy: "c.d", Status: Failed},
		ChangeOf(&review.Item{VM: "km01", Change: &plan.Change{Action: plan.Keep, ImportID: "pve1/100"}}, Applied),
	}
	got := append(Table(changes), Lines(changes)[0], Diff(changes), Summary(changes), Summary(nil))
	want := []string{
		"id01    RESTART  cores 4 -> 8",
		"        note: memory is pending",
		"a.b[0]  CREATE   needed by c.d [failed]",
		"km01    IMPORT",
		"id01  RESTART  cores 4 -> 8",
		"id01: update (restart)\n  cores: 4 -> 8  [edit, restart]\n  note: memory is pending\n" +
			"a.b[0]: create [failed]\n  needed by c.d\nkm01: import\n",
		"Applied: 1 import, 1 restart. Failed: 1 create.",
		"No changes.",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRefusalsAreNeverCut(t *testing.T) {
	var faults fault.List
	for i := range 40 {
		own, shared := fault.New(fault.Guard, "Locked", "vm%02d is locked.", i), fault.New(fault.Guard, "Down", "Why.")
		shared.VM = fmt.Sprintf("vm%02d", i)
		faults = append(faults, own, shared)
	}
	if text := Errors(faults); strings.Count(text, "vm") != 80 || strings.Contains(text, "more") {
		t.Error(text)
	}
}

func TestALineFoldsOnlyWhatIsHarmless(t *testing.T) {
	for letters, want := range map[string]string{ // a small letter is a harmless reason
		"ABCDEFG": "A; B; C; D; E; F; G",
		"abcde":   "a; b; c; d; e",
		"abcdeF":  "a; b; c; F; and 2 harmless changes (see --diff)",
		"aBCDEFg": "B; C; D; E; F; and 2 harmless changes (see --diff)",
	} {
		it := &review.Item{Change: &plan.Change{Action: plan.Update}}
		for _, letter := range letters {
			it.Reasons = append(it.Reasons, review.Reason{Kind: review.Setting, Subject: string(letter), Harmless: letter >= 'a'})
		}
		c := ChangeOf(it, Planned)
		if got := strings.ReplaceAll(why(c), " ;", ";"); strings.TrimSpace(got) != want || len(c.Reasons) != len(letters) {
			t.Errorf("%s: got %q and %q", letters, got, c.Reasons)
		}
	}
}
