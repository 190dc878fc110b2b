package home

import (
	"runtime"
	"testing"
)

func TestExpand(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	for path, want := range map[string]string{
		"~": "/home/ann", "~/": "/home/ann", "~/a b": "/home/ann/a b",
		"~bob/a": "~bob/a", "a/~/b": "a/~/b", "./a": "./a", "": "",
	} {
		if got, err := Expand(path); got != want || err != nil {
			t.Errorf("%q: got %q, %v, want %q", path, got, err, want)
		}
	}
}

func TestCacheStaysWhereUsersHaveIt(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	t.Setenv("XDG_CACHE_HOME", "/var/cache/ann")
	want := "/var/cache/ann/fleet-vms/salts/a"
	if runtime.GOOS == "darwin" {
		want = "/home/ann/Library/Caches/fleet-vms/salts/a"
	}
	if got, err := Cache("salts", "a"); got != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestNoHomeNeverMeansTheWorkingFolder(t *testing.T) {
	t.Setenv("HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	if got, err := Expand("~/a"); got != "~/a" || err == nil {
		t.Errorf("Expand gave %q, %v", got, err)
	}
	if got, err := Cache("a"); got != "" || err == nil {
		t.Errorf("Cache gave %q, %v", got, err)
	}
}
