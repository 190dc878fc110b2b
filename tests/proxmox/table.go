package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	agrees  = "agrees"
	differs = "DIFFERS"
	skipped = "skipped"
	notRun  = "not run"
)

func (t *trial) verdict() string {
	switch {
	case t.skipped != "":
		return skipped
	case !t.judged:
		return notRun
	case len(t.faults) > 0:
		return differs
	}
	return agrees
}

func (c *check) count(verdict string) int {
	n := 0
	for _, t := range c.trials {
		if t.verdict() == verdict {
			n++
		}
	}
	return n
}

// table returns the outcome as Markdown. failure is why the check ended early, if it did.
func (c *check) table(took time.Duration, failure error) string {
	var out strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | ")) }
	row("Ours", "Proxmox VE", "bpg/proxmox", "Store type")
	row("---", "---", "---", "---")
	row(c.product.version, c.site.version, c.product.provider, c.site.storeType)

	out.WriteString("\n")
	row("Row", "Planned", "Seen", "Verdict")
	row("---", "---", "---", "---")
	var details, reasons []string
	skippedFor := map[string][]string{}
	for _, t := range c.trials {
		switch t.verdict() {
		case skipped:
			if skippedFor[t.skipped] == nil {
				reasons = append(reasons, t.skipped)
			}
			skippedFor[t.skipped] = append(skippedFor[t.skipped], t.Name)
			continue
		case differs:
			for _, fault := range t.faults {
				details = append(details, t.Name+": "+fault)
			}
		case notRun:
			t.seen = "" // an interrupted change shows nothing
		}
		row(t.Name, cmp.Or(t.planned, "-"), cmp.Or(t.seen, "-"), t.verdict())
	}
	for _, reason := range reasons {
		row(strings.Join(skippedFor[reason], ", "), "-", "-", skipped+": "+reason)
	}

	block := func(title, text string) {
		text = strings.ReplaceAll(c.anonymous(text), "\n", "\n    ")
		fmt.Fprintf(&out, "\n%s:\n\n    %s\n", title, text)
	}
	if len(details) > 0 {
		block("What differs", strings.Join(details, "\n"))
	}
	if failure != nil {
		block("Why it ended early", failure.Error())
	}
	removal := "All that it made was removed."
	if len(c.left) > 0 {
		block("Not removed", errors.Join(c.left...).Error())
		removal = "SOMETHING WAS NOT REMOVED."
	}
	fmt.Fprintf(&out, "\n%d agree, %d differ, %d skipped, %d not run, in %s. %s\n",
		c.count(agrees), c.count(differs), c.count(skipped), c.count(notRun), took.Round(time.Second), removal)
	return out.String()
}
