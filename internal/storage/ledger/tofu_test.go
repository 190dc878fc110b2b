package ledger_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// tofu is the real program, on a configuration that needs no provider and has the resources a and b.
type tofu struct {
	t            *testing.T
	program, dir string
	env          []string
}

func newTofu(t *testing.T, version, backend, settings string) (*tofu, *node) {
	t.Helper()
	tf := &tofu{t: t, program: testkit.Tofu(t, version), dir: t.TempDir(), env: []string{"HOME=" + t.TempDir(), "TF_ENCRYPTION=" + settings}}
	var place store.Location = store.File(filepath.Join(tf.dir, "terraform.tfstate"))
	if backend == "pg" {
		url := testkit.Postgres(t)
		place, tf.env = database(t, url), append(tf.env, "PG_CONN_STR="+url)
	}
	config := fmt.Sprintf("terraform {\n backend %q {}\n}\nresource \"terraform_data\" \"a\" {}\nresource \"terraform_data\" \"b\" {}\n", backend)
	must(t, os.WriteFile(filepath.Join(tf.dir, "main.tf"), []byte(config), 0o600))
	n := newNode(t, place)
	n.settings = settings
	return tf, n
}

func (tf *tofu) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(tf.t.Context(), tf.program, append(args, "-no-color")...)
	cmd.Dir, cmd.Env = tf.dir, tf.env
	return cmd
}

func (tf *tofu) ok(args ...string) {
	tf.t.Helper()
	if output, err := tf.command(args...).CombinedOutput(); err != nil {
		tf.t.Fatalf("tofu %v: %v\n%s", args, err, output)
	}
}

func (tf *tofu) isLockedOut() {
	tf.t.Helper()
	if output, _ := tf.command("plan").CombinedOutput(); !strings.Contains(string(output), "Error acquiring the state lock") {
		tf.t.Fatalf("tofu got in:\n%s", output)
	}
}

// whileAsking calls during while an apply holds the lock and waits for a yes that never comes.
func (tf *tofu) whileAsking(during func()) {
	tf.t.Helper()
	cmd := tf.command("apply")
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	must(tf.t, inErr, outErr, cmd.Start())
	for lines := bufio.NewScanner(stdout); !strings.Contains(lines.Text(), "Only 'yes' will be accepted"); {
		if !lines.Scan() {
			tf.t.Fatal("tofu did not ask")
		}
	}
	during()
	_, err := fmt.Fprintln(stdin, "no")
	must(tf.t, err)
	_ = cmd.Wait() // It fails, as it was refused.
}

func withEachTofu(t *testing.T, test func(t *testing.T, version, backend string)) {
	t.Parallel()
	for _, version := range testkit.TofuVersions {
		for _, backend := range []string{"local", "pg"} {
			t.Run(version+" "+backend, func(t *testing.T) {
				t.Parallel()
				test(t, version, backend)
			})
		}
	}
}

func TestOurLockAndTofusExcludeEachOther(t *testing.T) {
	withEachTofu(t, func(t *testing.T, version, backend string) {
		tf, n := newTofu(t, version, backend, "")
		weAreLockedOut := func() {
			_, err := n.try(func(o *ledger.Options) { o.LockTimeout = 0 })
			wantFault(t, err, "tofu")
			wantFault(t, err, " since 2")
		}
		tf.ok("init")
		tf.whileAsking(weAreLockedOut) // With no state yet, PostgreSQL's lock has another key.
		r := n.start()
		tf.isLockedOut()
		must(t, r.Record(t.Context(), put("a", "1")), r.Save(t.Context()))
		tf.isLockedOut()
		must(t, r.Close(t.Context()))
		tf.whileAsking(weAreLockedOut)
		n.start(checkMode)
		tf.isLockedOut()
	})
}

func TestTofuAndWeTakeOverEachOthersSealedState(t *testing.T) {
	settings := strings.Replace(testkit.Encryption, "keys =", "aad = [1, 2, 255]\n  keys =", 1)
	withEachTofu(t, func(t *testing.T, version, backend string) {
		ctx := t.Context()
		tf, n := newTofu(t, version, backend, settings)
		r := n.start() // We make the schema and the table.
		must(t, r.Journal().Spend(ctx, "digest"), r.Record(ctx, put("a", "ours")), r.Close(ctx))
		tf.ok("init")
		tf.ok("apply", "-auto-approve")

		// tofu chose a new salt. The journal follows it once, and from then on one key is enough.
		for _, want := range []int{2, 1} {
			r = n.apply()
			if r.Seal.Derivations() != want || !r.Journal().Spent("digest") || !strings.HasPrefix(summary(r.State()), "a=ours b=") {
				t.Fatalf("derived %d keys, want %d; found %q", r.Seal.Derivations(), want, summary(r.State()))
			}
		}
		r = n.apply(put("b", "ours"))
		if r.Seal.Derivations() != 1 {
			t.Errorf("a change derived %d keys", r.Seal.Derivations())
		}
		tf.ok("plan", "-detailed-exitcode")
	})
}
