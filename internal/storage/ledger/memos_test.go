package ledger_test

import (
	"encoding/json"
	"testing"

	"fleet.vms/internal/storage/ledger"
	"fleet.vms/tests/kit/testkit"
)

func setMemo(t *testing.T, n *node, memo json.RawMessage, change ...func(*ledger.Options)) {
	t.Helper()
	r := n.start(change...)
	must(t, r.Memos(t.Context()).Set(t.Context(), "a", memo), r.Close(t.Context()))
}

// wantMemo returns how many keys its run derived.
func wantMemo(t *testing.T, n *node, want string) int {
	t.Helper()
	r := n.start()
	if got := string(r.Memos(t.Context()).Get("a")); got != want {
		t.Errorf("got the memo %q, want %q", got, want)
	}
	must(t, r.Close(t.Context()))
	return r.Seal.Derivations()
}

func TestAMemoLastsUntilItIsRemoved(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.apply(put("a", "1"))
		setMemo(t, n, []byte("1"))
		setMemo(t, n, []byte("2"), checkMode)
		wantMemo(t, n.other(), "1")
		setMemo(t, n, nil)
		wantMemo(t, n, "")
	})
}

func TestMemosGoWithAMigrationAndARekey(t *testing.T) {
	testkit.OnlyComputes(t)
	t.Parallel()
	ctx, here, there := t.Context(), newNode(t, newFile(t)), newNode(t, newFile(t))
	here.settings, there.settings = testkit.Encryption, testkit.Encryption
	here.apply(put("a", "1"))
	setMemo(t, here, []byte("1"))
	must(t, migrate(t, here, there))

	newOnly, both := testkit.NextEncryption()
	there.settings = both
	r := there.start()
	_, err := r.Rekey(ctx)
	must(t, err, r.Close(ctx))
	there.settings = newOnly
	wantMemo(t, there, "1")
}

func TestMemosFollowTheStateToANewSalt(t *testing.T) {
	testkit.OnlyComputes(t)
	t.Parallel()
	ctx, n := t.Context(), newNode(t, newFile(t))
	n.settings = testkit.Encryption
	n.apply(put("a", "1"))
	setMemo(t, n, []byte("1"))
	r := n.start()
	must(t, r.Seal.Renew(), r.Record(ctx, put("a", "2")), r.Close(ctx))
	if first, second := wantMemo(t, n, "1"), wantMemo(t, n, "1"); first != 2 || second != 1 {
		t.Errorf("the runs derived %d and %d keys", first, second)
	}
}
