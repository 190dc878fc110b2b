package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

const someDigest = "abc-0123456789abcde-0123456789abcdefghjkmnpqrs"

var code = regexp.MustCompile(`(?s)<code[^>]*>.*?</code>`)

// outsideCode renders a comment as GFM with raw HTML let through, and returns all that is not code.
// A forge looks for mentions and references only there.
func outsideCode(t *testing.T, comment string) string {
	t.Helper()
	var out strings.Builder
	renderer := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(html.WithUnsafe()))
	if err := renderer.Convert([]byte(comment), &out); err != nil {
		t.Fatal(err)
	}
	return code.ReplaceAllString(out.String(), "CODE")
}

// commentWith has one text in every place that a user's can get to.
func commentWith(text string) string {
	faults := fault.List{{Summary: "a" + text, Detail: text, Next: text, VM: text, Place: fault.Place{File: text}}}
	change := Change{
		VM: text, Address: text, Action: "update", Impact: review.ImpactRestart, Reasons: []string{text},
		Notes: []string{text}, NeededBy: text, Busy: text,
		Details: []Detail{{Attribute: text, Before: text, After: map[string]any{text: text}, Note: text}},
	}
	result := &Result{Digest: someDigest, Changes: []Change{change}, Errors: faults, Warnings: []string{text}}
	return Comment{Result: result, Given: []string{text}, Missing: []string{text}, Reasons: faults}.Markdown()
}

func FuzzUsersTextStaysText(f *testing.F) {
	for _, text := range []string{
		"<img src=x onerror=y>", "</details><h1>x", "</code></pre>", "<!--", "[a](https://example.com)", "![a](b)",
		"https://example.com www.example.com a@example.com", "@team #1", "a | b\n--- | ---\nc | d", `a\|b\`,
		"`", "``", "` @a `` @b ``` @c", "a`", "`a", "\n```\n@a", "\n   ````\n@a", "\r```\r@a", "\n\t```\n@a", "\n~~~\n@a",
		"\n\n# a", "\u2028@a", "\u202ea", "\x00\x1b[31m\xff", " ", "[a]: https://example.com", "&lt;", "$a$ :smile:",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || len(text) > 100 {
			t.Skip("an empty text has no place, and a long one is cut")
		}
		comment := commentWith(text)
		if got, want := outsideCode(t, comment), outsideCode(t, commentWith("plain")); got != want {
			t.Errorf("%q changes the page from\n%s\nto\n%s", text, want, got)
		}
		if strings.ContainsAny(comment, "\r\x00\x1b\u202e\u2028") {
			t.Errorf("%q leaves a control character in %q", text, comment)
		}
	})
}

// bigChange returns the change of a guest with many settings and disks, and no two alike.
func bigChange(t *testing.T, i int, action plan.Action, impact review.Impact) Change {
	t.Helper()
	name := fmt.Sprintf("application-server-%04d", i)
	at, err := addr.ParseInstance(fmt.Sprintf("module.vm[%q].proxmox_virtual_environment_vm.this", name))
	if err != nil {
		t.Fatal(err)
	}
	it := &review.Item{Change: &plan.Change{Addr: at, Action: action}, VM: name, Effect: review.Effect{Impact: impact}}
	for n := range 12 {
		attribute, value := fmt.Sprint("setting", n), fmt.Sprint("value-of-", name)
		it.Reasons = append(it.Reasons, review.Reason{
			Kind: review.Changed, Subject: attribute, Before: "0", After: value, Planned: true,
		})
		it.Differences = append(it.Differences, review.Difference{Attribute: attribute, After: value, Impact: impact})
		if it.Destroys() && n < 6 {
			id := fmt.Sprintf("local-zfs:vm-%d-disk-%d", i, n)
			it.Erases = append(it.Erases, review.Volume{ID: id, Drive: fmt.Sprint("scsi", n), Size: "20G"})
		}
	}
	it.Notes = []review.Note{{Kind: review.HardStop}}
	return ChangeOf(it, Planned)
}

func bigComment(t *testing.T, guests int) Comment {
	t.Helper()
	c := Comment{Result: &Result{Digest: someDigest}}
	actions := []plan.Action{plan.Update, plan.Create, plan.Update, plan.Replace, plan.Delete}
	for i := range guests {
		impact := []review.Impact{"live", "create", "restart", "replace", "destroy"}[i%5]
		change := bigChange(t, i, actions[i%5], impact)
		c.Result.Changes = append(c.Result.Changes, change)
		c.Result.Warnings = append(c.Result.Warnings, "Store is nearly full\n"+strings.Repeat(change.VM, 10))
		if i%5 >= 3 {
			c.Missing = append(c.Missing, change.VM+":"+string(impact))
		}
	}
	return c
}

func TestACommentOn200GuestsKeepsAllThatHarms(t *testing.T) {
	c := bigComment(t, 200)
	text := c.Markdown()
	open, _, _ := strings.Cut(text, "<details>")
	if len(text) > CommentLimit || strings.Contains(text, "too large") || !strings.Contains(text, "Left out to fit: ") {
		t.Fatalf("got %d bytes:\n%.2000s", len(text), text)
	}
	entries := strings.Split(open, "\n- **")[1:]
	var order []string
	for _, entry := range entries {
		impact, _, _ := strings.Cut(entry, "**")
		order = append(order, impact)
	}
	if got := strings.Join(slices.Compact(order), " "); got != "DESTROY REPLACE RESTART CREATE LIVE" {
		t.Errorf("the order is %s", got)
	}
	for _, change := range c.Result.Changes {
		i := slices.IndexFunc(entries, func(entry string) bool { return strings.Contains(entry, "`"+change.VM+"`") })
		if i < 0 || !strings.HasPrefix(entries[i], label(change)) {
			t.Fatalf("%s is not listed as %s", change.VM, label(change))
		}
		loses := change.Action == "delete" || change.Action == "replace"
		if loses != strings.Contains(entries[i], "scsi5 20G") || change.harmful() && !strings.Contains(entries[i], "cuts") {
			t.Fatalf("%s has the wrong notes: %s", change.VM, entries[i])
		}
	}
	for _, needed := range append(c.Missing, someDigest) {
		if !strings.Contains(open, "`"+needed+"`") {
			t.Errorf("%s is missing", needed)
		}
	}
}

func TestACommentThatCannotHoldAllSaysSo(t *testing.T) {
	many := bigComment(t, 2000)
	long := bigComment(t, 5)
	long.Result.Changes[4].VM = strings.Repeat("`é", CommentLimit/3)
	long.Result.Errors = fault.List{{Summary: strings.Repeat("\n```", CommentLimit/3)}}
	for _, c := range []Comment{many, long} {
		text := c.Markdown()
		if len(text) > CommentLimit || !strings.Contains(text[:300], "too large to review here") ||
			!strings.Contains(text, "- **DESTROY**") || !strings.Contains(outsideCode(t, text), "Left out to fit") {
			t.Errorf("got %d bytes:\n%.2000s", len(text), text)
		}
	}
}
