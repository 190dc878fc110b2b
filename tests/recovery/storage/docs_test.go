package storage_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

// blocks returns the code in one language under a heading of a page.
func blocks(t *testing.T, page, heading, language string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", page))
	must(t, err)
	_, section, _ := strings.Cut(string(text), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var code string
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		code += match[1]
	}
	if code == "" {
		t.Fatalf("%s has no %s under %q", page, language, heading)
	}
	return code
}

func TestTheManualsTasksCanBeFollowed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", "id01")
	follow := func(page, heading string) {
		t.Helper()
		for line := range strings.Lines(blocks(t, page, heading, "sh")) {
			line, _, _ = strings.Cut(line, "#")
			if args := strings.Fields(line); args[0] == "fleet-vms" {
				if o := f.CLI(args[1:]...); o.Code != 0 && o.Code != 2 {
					t.Fatalf("%s: %v", heading, o)
				}
			}
		}
	}
	settings := blocks(t, "state.md", "Change the passphrase", "hcl")
	f.Env["TF_ENCRYPTION"] = strings.Replace(testkit.Encryption, "a passphrase for tests alone", "the old passphrase, unchanged", 1)
	f.Apply("id01").OK()
	follow("day-two.md", "Look at your guests")
	follow("day-two.md", "Change a guest")
	follow("day-two.md", "Forget a guest")
	follow("recovery.md", "The state is lost")
	follow("day-two.md", "Forget a guest")
	follow("day-two.md", "Adopt a guest")
	follow("day-two.md", "Destroy a guest")
	equal(t, len(f.Sim.Guests()), 0)
	follow("state.md", "Restore an earlier state")

	f.Apply("id01").OK()
	f.VMs["auth01"] = f.VMs["id01"]
	delete(f.VMs, "id01")
	follow("day-two.md", "Rename a guest")
	f.Env["PG_CONN_STR"] = testkit.Postgres(t)
	follow("state.md", "Move the state")
	f.Database = f.Env["PG_CONN_STR"]
	delete(f.Env, "FLEET_VMS_BACKEND")
	f.Env["TF_ENCRYPTION"] = settings
	f.CLI("state", "rekey").OK()
	sound(t, f)
}
