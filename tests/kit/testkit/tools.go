// Package testkit gives tests the real programs that judge the product, and
// the set-up that they share.
package testkit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TofuVersions are the releases that the product shares its state with in tests, newest first.
var TofuVersions = []string{"1.11.5", "1.9.1"}

// Root returns the project's top folder.
func Root() string { return root }

// root is found from where the process starts, since a test may move and -trimpath hides the sources.
var root = findRoot()

func findRoot() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "galaxy.yml")); err == nil {
			break
		}
	}
	return dir
}

// Tool returns the path of something under .tools. Tests that need a real
// program are skipped by -short, and otherwise fail without it.
func Tool(t testing.TB, path string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs real tools")
	}
	path = filepath.Join(Root(), ".tools", path)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run make tools", err)
	}
	return path
}

// Tofu returns the path of one of the TofuVersions.
func Tofu(t testing.TB, version string) string {
	t.Helper()
	return Tool(t, "tofu-"+version+"/bin/tofu")
}

// Mirror returns a filesystem mirror that holds the real proxmox, local and random providers.
func Mirror(t testing.TB) string {
	t.Helper()
	return Tool(t, "mirror")
}

// CLIConfig returns a file for TF_CLI_CONFIG_FILE that takes every provider from Mirror.
func CLIConfig(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tofurc")
	text := fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", Mirror(t))
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Whole reports whether long suites run in full, rather than as a sample. The sample goes by the commit. It has a
// quarter of the scenarios against tofu, one release of ansible-core for each play, one of tofu for each backend,
// and one backend for each sweep of kills.
func Whole() bool { return os.Getenv("FLEET_TEST_WHOLE") != "" }

// Encryption is a TF_ENCRYPTION with the cheapest key derivation that tofu accepts.
const Encryption = `key_provider "pbkdf2" "main" {
  passphrase    = "a passphrase for tests alone"
  iterations    = 200000
  hash_function = "sha256"
}
method "aes_gcm" "main" {
  keys = key_provider.pbkdf2.main
}
state {
  method = method.aes_gcm.main
}
plan {
  method = method.aes_gcm.main
}
`

// NextEncryption returns the settings that follow Encryption, without and with that as the fallback.
func NextEncryption() (newOnly, both string) {
	newOnly = strings.NewReplacer("main", "next", "tests alone", "later tests").Replace(Encryption)
	old, _, _ := strings.Cut(Encryption, "state {")
	return newOnly, old + strings.Replace(newOnly, "state {", "state {\n fallback {\n method = method.aes_gcm.main\n }", 1)
}
