package checkout

import (
	"os"
	"os/user"
	"path/filepath"
	"testing"
)

func TestMatchBlocksAndIncludes(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// The parser takes ~ from the user database, not from HOME.
	me, err := user.Current()
	if err != nil {
		t.Skip(err)
	}
	fromHome, err := filepath.Rel(me.HomeDir, dir)
	if err != nil {
		t.Fatal(err)
	}
	write("plain", "Port 1\n")
	write("exec", "Match exec true\n Port 1\n")
	t.Setenv("GIT_SSH_COMMAND", "ssh -F '"+filepath.Join(dir, "config")+"'")
	for text, want := range map[string]string{
		"Match all\n Port 1":                       "1",
		"match Host git.* # ours\r\n Port 1":       "1",
		"Match host other\n Port 1":                "2",
		"Match host git.test user nobody\n Port 1": "2",
		"Match host * exec false\n Port 1":         "2",
		"Match exec false\n Port 1":                "2",
		"Match final\n Port 1":                     "2",
		"Include ~/" + fromHome + "/plain":         "1",
		"Include ~/" + fromHome + "/exec":          "2",
	} {
		write("config", text+"\nHost git.test\n Port 2\n")
		if got, err := readSSHSettings(location{host: "git.test"}); err != nil || got.port != want {
			t.Errorf("%q: got port %s, %v, want %s", text, got.port, err, want)
		}
	}
}
