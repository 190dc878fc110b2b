//go:build !linux

package crash_test

import "testing"

func watchFiles(t *testing.T, _ string, _ func(what string)) (stop func()) {
	t.Skip("needs inotify")
	return nil
}

func watchTurns(t *testing.T, _ string, _, _ *trigger) (stop func()) {
	t.Skip("needs inotify")
	return nil
}
