package checkout

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// sshHome makes a home with these files in ~/.ssh, and has ssh's configuration read from there.
func sshHome(t *testing.T, files map[string]string) (config string) {
	dir := filepath.Join(t.TempDir(), ".ssh")
	t.Setenv("HOME", filepath.Dir(dir))
	t.Setenv("GIT_SSH_COMMAND", "")
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "config")
}

// Each text is tried in the main file, and in a file that is included in each way. ssh -G connects to nothing.
func TestSettingsAreThoseOfRealSSH(t *testing.T) {
	if testing.Short() {
		t.Skip("needs ssh")
	}
	for _, text := range []string{
		"Match all\n Port 1",
		"match Host GIT.* # ours\r\n Port 1\r",
		"Match host other\n Port 1",
		"Match host other,git.t?st\n Port 1",
		"Match host *,!git.test\n Port 1",
		"Match !host other\n Port 1",
		"Match host=git.test\n Port=1",
		"Match = host \"git.test\"\n\tPort = 1 # one",
		"Match host git.test user nobody\n Port 1",
		"User ann\nMatch host git.test user bob,ann\n Port 1",
		"Match localuser " + localUser() + "\n Port 1",
		"Match !localuser *\n Port 1",
		"Match host other exec \"test -n 'a b'\"\n Port 1",
		"Match canonical all\n User late",
		"Match final\n User late\n Port 1\n HostName late.test",
		"Match !final\n User early",
		"HostName %h.Inner\nMatch host git.test.inner\n Port 1",
		"HostName inner\nMatch host git.test\n Port 1",
		"HostName inner\nMatch originalhost git.test\n Port 1",
		"Host inner\n User ann\nHost git.test\n HostName inner\nMatch final all\n IdentityFile /last",
		"Host GIT.test\n Port 1",
		"Host * !git.test\n Port 1",
		"Host a,git.test [g]it.test\n Port 1",
		"Host other\n Include everywhere",
		"Host git.test\n Include elsewhere\n User ann",
		"IdentityFile \"/a key\"\nIdentityFile '/b#'\nIdentityFile /c\\ d\nUser DOMAIN\\ann",
		"IgnoreUnknown UseKeychain\nUseKeychain yes\nSetEnv A=\"b c\"\n#Port 1\nInclude missing/*",
	} {
		for _, main := range []string{text, "Include conf.d/*", "Include nothing ~/.ssh/conf.d/more"} {
			config := sshHome(t, map[string]string{
				"config": main + "\nHost git.test\n Port 2\n IdentityFile /key\n", "conf.d/more": text,
				"conf.d/.swap": "Port 9", "everywhere": "Host *\n Port 3", "elsewhere": "Host other\n Port 4",
			})
			out, err := exec.CommandContext(t.Context(), "ssh", "-G", "-F", config, "git.test").CombinedOutput()
			if err != nil {
				t.Fatalf("%q: %v: %s", text, err, out)
			}
			theirs := map[string][]string{}
			for line := range strings.Lines(string(out)) {
				name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
				theirs[name] = append(theirs[name], value)
			}
			want := slices.Concat(theirs["hostname"], theirs["port"], theirs["user"], theirs["identityfile"])
			s := readSSHSettings(location{host: "git.test"})
			got := slices.Concat([]string{s.host, s.port, s.user}, s.identities, s.routeNotes, s.loginNotes)
			if !slices.Equal(got, want) {
				t.Errorf("%q through %q: got %q, and ssh has %q", text, main, got, want)
			}
		}
	}
}

func TestSettingsThatAreNotAppliedAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"Match exec true\n Port 1":                    "Port (FILE line 2) was skipped, since only ssh can judge its Match.",
		"Match !localnetwork 10.0.0.0/8\n User ann":   "User (FILE line 2) was skipped, since only ssh can judge its Match.",
		"Match exec true\n ForwardAgent yes":          "",
		"Match tagged a host other\n Port 1":          "",
		"ProxyCommand connect --password hush %h":     "ProxyCommand (FILE line 1) is not supported.",
		"ProxyJump none\nProxyJump gate":              "",
		"StrictHostKeyChecking no":                    "StrictHostKeyChecking (FILE line 1) is not supported.",
		"Include config config config\nMatch\nHost\n": "",
	} {
		config := sshHome(t, map[string]string{"config": text})
		s := readSSHSettings(location{host: "git.test"})
		got := strings.ReplaceAll(strings.Join(slices.Concat(s.routeNotes, s.loginNotes), " "), config, "FILE")
		if got != want || s.port != "22" {
			t.Errorf("%q: got port %s and %q, want %q", text, s.port, got, want)
		}
	}
}

func TestNamesOfFilesAreExpanded(t *testing.T) {
	config := sshHome(t, map[string]string{"config": "IdentityFile %d/.ssh/%r@%h\nIdentityAgent ${HOME}/.ssh/agent"})
	s, dir := readSSHSettings(location{host: "git.test", user: "git"}), filepath.Dir(config)
	if !slices.Equal(s.identities, []string{dir + "/git@git.test"}) || s.agent != dir+"/agent" {
		t.Errorf("got %+v", s)
	}
}
