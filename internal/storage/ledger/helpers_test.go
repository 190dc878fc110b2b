package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/tests/kit/testkit"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantFault(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v\nwant %q", err, want)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting until " + what)
		}
	}
}

func newFile(t *testing.T) store.Location {
	return store.File(filepath.Join(t.TempDir(), "prod.tfstate"))
}

func database(t *testing.T, url string) store.Location {
	t.Helper()
	place, err := store.Locate(store.Backend{Type: "pg", Dir: t.TempDir(), Arguments: map[string]cty.Value{"conn_str": cty.StringVal(url)}})
	must(t, err)
	return place
}

func newSeal(t *testing.T, settings string) *seal.Seal {
	t.Helper()
	s, err := seal.Parse(nil, settings, nil)
	must(t, err)
	return s
}

// node is a control node: it has a local folder, and a link to the store that a test can break.
type node struct {
	t        *testing.T
	place    store.Location
	dir      string
	settings string

	mu       sync.Mutex
	down     bool          // no call gets through
	breakAt  int           // the link goes down at this write, counted from 1
	arrives  bool          // that write is done, though it is reported as failed
	noSaves  bool          // the state can't be written, while records can
	writes   []string      // "state", or the name of a record
	open     []store.Store // to be dropped when the link goes down
	warnings []*fault.Fault
}

func newNode(t *testing.T, place store.Location) *node {
	return &node{t: t, place: place, dir: t.TempDir()}
}

func onBoth(t *testing.T, test func(*testing.T, *node)) {
	t.Parallel()
	for name, newPlace := range map[string]func(*testing.T) store.Location{
		"file": newFile, "pg": func(t *testing.T) store.Location { return database(t, testkit.Postgres(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, newPlace(t))
			t.Parallel()
			test(t, n)
		})
	}
}

// other returns another node with the same store.
func (n *node) other() *node {
	return &node{t: n.t, place: n.place, dir: n.t.TempDir(), settings: n.settings}
}

func (n *node) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

// cut takes the link down, which ends its locks.
func (n *node) cut() { n.set(n.drop) }

func (n *node) drop() {
	for _, s := range n.open {
		s.Close(context.Background())
	}
	n.down, n.open = true, nil
}

func (n *node) mend() { n.set(func() { n.down, n.breakAt, n.noSaves = false, 0, false }) }

func (n *node) written() (names []string) {
	n.set(func() { names, n.writes = n.writes, nil })
	return names
}

func (n *node) warned() (text string) {
	n.set(func() {
		for _, f := range n.warnings {
			text += f.Error() + "\n"
		}
		n.warnings = nil
	})
	return text
}

// run is an open ledger whose process can die.
type run struct {
	*ledger.Ledger
	node      *node
	interrupt context.CancelFunc
}

func (n *node) try(change ...func(*ledger.Options)) (*run, error) {
	o := ledger.Options{
		Location: link{n.place, n}, Seal: newSeal(n.t, n.settings), Who: "tester", LockTimeout: time.Minute, LocalDir: n.dir,
		Warn: func(f *fault.Fault) { n.set(func() { n.warnings = append(n.warnings, f) }) },
	}
	for _, change := range change {
		change(&o)
	}
	ctx, interrupt := context.WithCancel(n.t.Context())
	l, err := ledger.Open(ctx, o)
	if err != nil {
		interrupt()
		return nil, err
	}
	n.t.Cleanup(func() { _ = l.Close(ctx) })
	return &run{l, n, interrupt}, nil
}

func (n *node) start(change ...func(*ledger.Options)) *run {
	n.t.Helper()
	r, err := n.try(change...)
	must(n.t, err)
	return r
}

// apply is a whole run that records these edits.
func (n *node) apply(edits ...state.Edit) *run {
	n.t.Helper()
	r := n.start()
	must(n.t, r.Record(n.t.Context(), edits...), r.Close(n.t.Context()))
	return r
}

// die ends a run with nothing more reaching the store. Use another node afterwards, as this one has a rescue copy.
func (r *run) die() {
	r.node.cut()
	r.interrupt()
	_ = r.Close(context.Background())
}

func checkMode(o *ledger.Options) { o.ReadOnly = true }

// stored returns the saved state itself, with nothing replayed.
func (n *node) stored() *state.State {
	n.t.Helper()
	s, err := n.place.Try(n.t.Context(), store.Access{NoLock: true})
	must(n.t, err)
	defer s.Close(n.t.Context())
	data, err := s.Read(n.t.Context())
	must(n.t, err)
	if data == nil {
		return state.New()
	}
	opened, err := newSeal(n.t, n.settings).Open(data, "It")
	must(n.t, err)
	decoded, err := state.Decode(opened.Plain)
	must(n.t, err)
	return decoded
}

func (n *node) localFiles() []string {
	files, err := filepath.Glob(filepath.Join(n.dir, "recovery", "*", "*"))
	must(n.t, err)
	return files
}

func address(name string) addr.Instance {
	return addr.Instance{Resource: addr.Resource{Mode: addr.Managed, Type: "terraform_data", Name: name}}
}

func put(name, id string) state.Edit {
	return state.Edit{Addr: address(name), Object: &state.Object{
		Addr: address(name), Provider: addr.ProviderConfig{Provider: addr.Builtin},
		Attributes: fmt.Appendf(nil, `{"id":%q,"input":null,"output":null,"triggers_replace":null}`, id),
	}}
}

func remove(name string) state.Edit { return state.Edit{Addr: address(name)} }

// summary returns a state's objects as "NAME=ID NAME=ID".
func summary(s *state.State) string {
	var words []string
	for _, o := range s.Objects() {
		words = append(words, o.Addr.Resource.Name+"="+strings.Split(string(o.Attributes), `"`)[3])
	}
	return strings.Join(words, " ")
}

func wantObjects(t *testing.T, s *state.State, want string) {
	t.Helper()
	if got := summary(s); got != want {
		t.Fatalf("the state holds %q, want %q", got, want)
	}
}

func begin(ctx context.Context, j *journal.Journal, kind journal.Kind, address string) error {
	_, err := j.Write(ctx, journal.Operation{Kind: kind, Address: address})
	return err
}

func settle(ctx context.Context, j *journal.Journal, address string) error {
	elsewhere := func(op journal.Operation) bool { return op.Address != address }
	return j.Close(ctx, slices.DeleteFunc(j.Operations(), elsewhere)...)
}
