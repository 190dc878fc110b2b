package ledger_test

import (
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/store"
)

func TestAPeekNeedsNoRightToTheRecords(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "prod.tfstate")
	newNode(t, store.File(path)).apply(put("a", "1"))
	for name, mode := range map[string]os.FileMode{filepath.Dir(dir): 0o755, dir: 0o755, path: 0o644, path + ".fleet-vms": 0} {
		must(t, os.Chmod(name, mode))
	}
	t.Cleanup(func() { must(t, os.Chmod(path+".fleet-vms", 0o700)) }) //nolint:gosec // It is a folder.

	// Root may read anything, so this thread opens files as nobody.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	must(t, syscall.Setfsuid(65534))
	defer func() { must(t, syscall.Setfsuid(os.Geteuid())) }()

	_, err := ledger.Open(t.Context(), ledger.Options{Location: store.File(path), NoLock: true})
	wantFault(t, err, "permission denied")
	s, err := ledger.Peek(t.Context(), ledger.Options{Location: store.File(path)})
	must(t, err)
	wantObjects(t, s, "a=1")
}
