package storage_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/stateops"
	"fleet.vms/tests/kit/testkit"
)

// checkThenDo runs a command in check mode, which must write nothing, and then for real. Neither may ask Proxmox.
func checkThenDo(t *testing.T, f *testkit.Fleet, args ...string) stateops.Result {
	t.Helper()
	f.Sim.SetDown(true)
	defer f.Sim.SetDown(false)
	writesNothing(t, f, func() { says(t, stateResult(t, f, 2, append(args, "--check")...).Msg, "Would ") })
	res := stateResult(t, f, 0, args...)
	equal(t, res.Changed, true)
	return res
}

func refuses(t *testing.T, f *testkit.Fleet, want string, args ...string) {
	t.Helper()
	writesNothing(t, f, func() { says(t, stateResult(t, f, 1, args...).Msg, want) })
}

func changesNothing(t *testing.T, f *testkit.Fleet, args ...string) {
	t.Helper()
	writesNothing(t, f, func() { equal(t, stateResult(t, f, 0, args...).Changed, false) })
}

func TestARenamedKeyKeepsItsVMAndItsOwedRestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", "a", "b")
	f.Apply("--all").OK()
	vmid := f.Guest("a").VMID
	f.VMs["a"]["cores"] = 4
	f.Apply("a", "--restart=defer").OK()
	f.VMs["auth"] = f.VMs["a"]
	delete(f.VMs, "a")

	refuses(t, f, "The new address is taken", "state", "mv", "a", "b")
	refuses(t, f, `nothing at module.vm["bb"]. Did you mean "b"?`, "state", "mv", "bb", "y")
	refuses(t, f, "nothing at module.vm[\"mail\"].\n", "state", "mv", "mail", "y")
	refuses(t, f, "not of the same kind", "state", "mv", "a", "local_file.a")
	refuses(t, f, "single quotes", "state", "mv", "module.vm[a]", "auth")
	says(t, strings.Join(stateResult(t, f, 2, "state", "mv", "a", "atuh", "--check").Warnings, ""), "not declared")
	equal(t, len(checkThenDo(t, f, "state", "mv", "A", `module.vm["auth"]`).Warnings), 0)
	changesNothing(t, f, "state", "mv", "a", "auth")
	equal(t, listed(t, f), "auth:restart owed b")

	f.Apply("auth").OK()
	equal(t, f.Guest("auth").VMID, vmid)
	equal(t, listed(t, f), "auth b")
	sound(t, f)
}

func TestAnUnsettledCreateIsNotMovedOver(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", "a", "b")
	f.Apply("a").OK()
	reached, _ := holdCreate(t, f)
	p := f.StartApply("b")
	p.Reaches(reached)
	p.Kill()
	says(t, stateResult(t, f, 1, "state", "mv", "a", "b").Msg, "A change is unsettled")
}

func TestMigratingToPostgresAndBack(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", "a", "b", "c")
	url := testkit.Postgres(t)
	refuses(t, f, "PG_CONN_STR is not set", "state", "migrate", "--to=pg")
	f.Env["PG_CONN_STR"] = url
	refuses(t, f, "There is no state", "state", "migrate", "--to=pg")
	f.Apply("a").OK()

	checkThenDo(t, f, "state", "migrate", "--to=pg")
	changesNothing(t, f, "state", "migrate", "--to=pg")
	writesNothing(t, f, func() { f.Apply("b").Refused("The state is retired", "PostgreSQL 127.0.0.1") })
	f.Apply("b", "--backend=pg").OK()

	checkThenDo(t, f, "state", "migrate", "--to=local", "--backend=pg")
	f.Plan("c", "--backend=pg").Refused("The state is retired", f.StateFile)
	f.Apply("c").OK()
	equal(t, len(stateResult(t, f, 0, "state", "history").Versions), 3)
	sound(t, f)

	must(t, os.RemoveAll(filepath.Dir(f.StateFile)))
	f.Apply("--all", "--state=adopted").OK()
	refuses(t, f, "they are different states", "state", "migrate", "--to=pg")
}

func TestTofuTakesAMigratedState(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testkit.Postgres(t), "a")
	f.Apply("a", "--backend=local").OK()
	says(t, f.CLI("state", "migrate", "--to", "pg").OK().Stdout, "Migrated 1 resource at serial")
	sound(t, f)
}

func TestRestoring(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		f := newFleet(t, database, "a", "b")
		f.Apply("a", "--who=alice").OK()
		f.Apply("b").OK()
		f.Apply("a", "--state=forgotten", "--allow=a:forget").OK()
		lines := strings.Split(f.CLI("state", "history").OK().Stdout, "\n")
		if len(lines) != 6 || !strings.HasPrefix(lines[1], "1 ") || !strings.HasSuffix(lines[1], " alice") {
			t.Fatalf("got %q", lines)
		}

		refuses(t, f, "no version 9", "state", "restore", "9")
		refuses(t, f, "b:forget", "state", "restore", "1")
		checkThenDo(t, f, "state", "restore", "1", "--allow=b:forget")
		equal(t, listed(t, f), "a")
		says(t, strings.Join(checkThenDo(t, f, "state", "restore", "2").Details, "\n"), `comes back   module.vm["b"]`)
		changesNothing(t, f, "state", "restore", "2")
		sound(t, f)
	})
}

func TestRestoringOverADamagedStateAndFromAFile(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", "a")
	f.Apply("a").OK()
	good, err := os.ReadFile(f.StateFile)
	must(t, err)
	f.Env["TF_ENCRYPTION"] = strings.Replace(testkit.Encryption, "tests alone", "another fleet", 1)
	refuses(t, f, "Wrong passphrase", "state", "history")
	f.Env["TF_ENCRYPTION"] = testkit.Encryption
	f.WriteFile(f.StateFile, "")
	doctor := f.CLI("doctor")
	says(t, doctor.Stdout, "empty, but has a history", "Name is taken")
	equal(t, doctor.Code, 1) // with the state lost, a run for a would be refused
	f.WriteFile(f.StateFile, string(good[:100]))
	says(t, stateResult(t, f, 0, "state", "history").Msg, "1 version", "can't be read")
	checkThenDo(t, f, "state", "restore", "1")
	f.Plan("a").Unchanged()

	f.Apply("a", "--state=forgotten", "--allow=a:forget").OK()
	refuses(t, f, "missing or empty", "state", "restore", "--file=nowhere")
	checkThenDo(t, f, "state", "restore", "--file", f.WriteFile("a copy", "\ufeff"+string(good)+"\r\n"))
	sound(t, f)
}

func TestChangingThePassphrase(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testkit.Postgres(t), "a")
	f.Apply("a").OK()
	next, both := testkit.NextEncryption()
	f.Env["TF_ENCRYPTION"] = next
	refuses(t, f, "Sealed by another key provider", "state", "rekey")
	f.Env["TF_ENCRYPTION"] = both
	says(t, f.CLI("doctor").OK().Stdout, "sealed by a fallback")
	equal(t, len(checkThenDo(t, f, "state", "rekey").Warnings), 0)

	f.Env["TF_ENCRYPTION"] = testkit.Encryption
	refuses(t, f, "Sealed by another key provider", "list")
	f.Env["TF_ENCRYPTION"] = next
	versions := stateResult(t, f, 0, "state", "history").Versions
	equal(t, fmt.Sprint(len(versions), versions[0].Unreadable), "2")
	sound(t, f)
}

func TestLookingShowsNoSecret(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", "a")
	f.WriteFile(filepath.Join(f.ConfigDir, "envs/prod/more.tf"), `
resource "random_password" "db" { length = 24 }
resource "terraform_data" "marked" { triggers_replace = sensitive(upper("telltale")) }
output "password" {
  value     = random_password.db.result
  sensitive = true
}
output "greeting" { value = "hello" }
`)
	f.Apply("--all").OK()
	password := f.Tofu(testkit.TofuVersions[0]).Run("output", "-raw", "password").OK().Stdout
	equal(t, len(password), 24)
	// As an older release would have left it, with no word of what the provider calls sensitive.
	rewriteState(t, f, func(plain []byte) []byte {
		return []byte(strings.ReplaceAll(string(plain), `{"type":"get_attr","value":"result"}`, `{"type":"get_attr","value":"keepers"}`))
	})

	f.Sim.SetDown(true)
	writesNothing(t, f, func() {
		for command, words := range map[string][]string{
			"list":                       {"VM  SERVER  NODE  VMID  ADDRESS", `a   pve     pve1  100   module.vm["a"]`, "random_password.db"},
			"show a":                     {"  cpu[0].cores = 2", `  name = "a"`},
			"show random_password.db":    {"result = (sensitive)", "length = 24"},
			"show terraform_data.marked": {"triggers_replace = (sensitive)"},
			"output":                     {"password = (sensitive)", "vms.a.vm_id = 100"},
		} {
			text := f.CLI(strings.Fields(command)...).OK().Stdout
			says(t, text, words...)
			text += fmt.Sprint(stateResult(t, f, 0, strings.Fields(command)...))
			if strings.Contains(text, password) || strings.Contains(text, "TELLTALE") {
				t.Errorf("%s shows a secret:\n%s", command, text)
			}
		}
		equal(t, f.CLI("output", "greeting").OK().Stdout, "hello\n")
	})
	refuses(t, f, "never shown", "output", "password")
	refuses(t, f, `Did you mean "greeting"`, "output", "greting")
	refuses(t, f, "Not in the state", "show", "b")
}
