package testkit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Binary returns the path of fleet-vms, built from the tree once for each test
// process, unless FLEET_VMS_BINARY names one.
func Binary(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the built binary")
	}
	if path := os.Getenv("FLEET_VMS_BINARY"); path != "" {
		return path
	}
	path, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// buildOnce links in one place that all test processes share, so that only the
// first pays for it. What it returns is named by its content and never replaced.
var buildOnce = sync.OnceValues(func() (string, error) {
	cache := filepath.Join(Root(), ".tools", "built")
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return "", err
	}
	lock, err := os.Create(filepath.Join(cache, "lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	latest := filepath.Join(cache, "latest")
	build := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", latest, "./modules")
	build.Dir, build.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building fleet-vms: %w\n%s", err, out)
	}
	return keepBuild(cache, latest)
})

func keepBuild(cache, latest string) (string, error) {
	content, err := os.ReadFile(latest)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(content)
	path := filepath.Join(cache, fmt.Sprintf("%x", sum[:8]), "fleet-vms")
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	if err := os.Link(latest, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if err := os.Chtimes(path, time.Now(), time.Now()); err != nil {
		return "", err
	}
	others, _ := filepath.Glob(filepath.Join(cache, "*", "fleet-vms"))
	for _, other := range others {
		if info, err := os.Stat(other); err == nil && time.Since(info.ModTime()) > 2*time.Hour {
			_ = os.RemoveAll(filepath.Dir(other))
		}
	}
	return path, nil
}
