package report

import (
	"testing"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

func TestEveryKindHasItsOwnSentence(t *testing.T) {
	seen := map[string]bool{"": true}
	said := func(kind any, text string) {
		if seen[text] {
			t.Errorf("%T %v is told as %q", kind, kind, text)
		}
		seen[text] = true
	}
	for kind := review.Changed; kind <= review.LeftDown; kind++ {
		said(kind, Reason(review.Reason{Kind: kind, Subject: "s", Before: "b", After: "a", Cause: plan.Tainted}))
	}
	for kind := review.NoRule; kind <= review.TakenBack; kind++ {
		said(kind, noteTexts[kind])
	}
}
