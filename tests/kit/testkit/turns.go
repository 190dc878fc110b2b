package testkit

import (
	"context"
	"hash/crc32"
	"os/exec"
	"sync"
	"testing"
)

// InTurn reports whether case i is played, where one in n is. The committed files decide which: a commit always
// gets the same cases, and each case has its turn within a few commits. The whole suite plays all.
func InTurn(i, n int) bool { return Whole() || i%n == commitNumber()%n }

// Number gives a case that has only a name its number for InTurn.
func Number(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) >> 1) }

var commitNumber = sync.OnceValue(func() int {
	git := exec.CommandContext(context.Background(), "git", "rev-parse", "HEAD^{tree}")
	git.Dir = Root()
	tree, _ := git.Output() // With no git, it is 0.
	return Number(string(tree))
})

// OnlyComputes leaves a test to `make test`. Its arithmetic would be many times slower under the race detector.
func OnlyComputes(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for the quick tests")
	}
}
