package checkout

import (
	"cmp"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/anmitsu/go-shlex"
	"github.com/kevinburke/ssh_config"
	"golang.org/x/crypto/ssh"

	"fleet.vms/internal/fault"
)

// sshSettings is what ssh itself would use to reach a location.
type sshSettings struct {
	host, port, user string
	identities       []string // files
	chosen           bool     // the user named the identities
	knownHosts       []string // files that exist
}

func (s sshSettings) address() string { return net.JoinHostPort(s.host, s.port) }

// order puts the likeliest keys first, since a server allows only a few tries.
func (s sshSettings) order(fromFiles, fromAgent []ssh.Signer) []ssh.Signer {
	if s.chosen {
		return append(fromFiles, fromAgent...)
	}
	return append(fromAgent, fromFiles...)
}

func readSSHSettings(at location) (sshSettings, error) {
	all, err := sshOptions(at.host)
	if err != nil {
		return sshSettings{}, err
	}
	first := func(name string) string { return cmp.Or(all(name)...) }
	for _, name := range []string{"ProxyJump", "ProxyCommand"} {
		if value := first(name); value != "" && value != "none" {
			return sshSettings{}, fault.New(fault.Environment, "Unsupported ssh option",
				"%s is set for %s, but only direct connections are made.", name, at.host).
				Then("Use a URL that can be reached directly, or clone it yourself and set vms_config_dir.")
		}
	}
	s := sshSettings{
		host: strings.ReplaceAll(cmp.Or(first("HostName"), at.host), "%h", at.host),
		port: cmp.Or(at.port, first("Port"), "22"),
		user: cmp.Or(at.user, first("User"), localUser()),
	}
	for _, file := range all("IdentityFile") {
		s.identities, s.chosen = append(s.identities, expandHome(strings.Trim(file, `"`))), true
	}
	if !s.chosen {
		s.identities = existing("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")
	}
	own := strings.Fields(cmp.Or(first("UserKnownHostsFile"), "~/.ssh/known_hosts ~/.ssh/known_hosts2"))
	own = append(own, filepath.SplitList(os.Getenv("SSH_KNOWN_HOSTS"))...)
	s.knownHosts = existing(append(own, "/etc/ssh/ssh_known_hosts")...)
	return s, nil
}

func localUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return os.Getenv("USER")
}

func existing(files ...string) []string {
	var found []string
	for _, file := range files {
		if _, err := os.Stat(expandHome(file)); err == nil {
			found = append(found, expandHome(file))
		}
	}
	return found
}

var (
	matchLine     = regexp.MustCompile(`(?im)^[ \t]*Match\s.*$`)
	readableMatch = regexp.MustCompile(`(?i)^\s*Match\s+(all|host\s+\S+)\s*(#.*)?$`)
	includeInHome = regexp.MustCompile(`(?im)^[ \t]*Include\s+~/.*$`)
)

// skipUnreadable gives a Match block that the parser would refuse or misread a host that matches nothing.
func skipUnreadable(line string) string { return cmp.Or(readableMatch.FindString(line), "Host !*") }

// sshOptions returns a reader of each option's values for host: those of
// GIT_SSH_COMMAND, and then those of the user's ssh configuration.
func sshOptions(host string) (func(name string) []string, error) {
	given := commandOptions(os.Getenv("GIT_SSH_COMMAND"))
	file := expandHome(cmp.Or(append(given["-F"], "~/.ssh/config")...))
	data, _ := os.ReadFile(file) // most users have none
	text := matchLine.ReplaceAllStringFunc(string(data), skipUnreadable)
	config, err := ssh_config.Decode(strings.NewReader(text))
	if err != nil { // Other programs add includes under ~, whose Match blocks we cannot reach to skip.
		config, err = ssh_config.Decode(strings.NewReader(includeInHome.ReplaceAllString(text, "")))
	}
	if err != nil {
		return nil, fault.New(fault.Environment, "Cannot read the ssh configuration", "%w.", err).
			In(fault.Place{File: file}).
			Then("Mend it, or name another with GIT_SSH_COMMAND='ssh -F FILE'.")
	}
	return func(name string) []string {
		values, _ := config.GetAll(host, name)
		return slices.Concat(given[strings.ToLower(name)], values)
	}, nil
}

// commandOptions returns the options on an ssh command line, by their names in lower case.
func commandOptions(command string) map[string][]string {
	names := map[string]string{
		"-i": "identityfile", "-p": "port", "-l": "user", "-J": "proxyjump", "-F": "-F", "-o": "",
	}
	options := map[string][]string{}
	words, _ := shlex.Split(os.ExpandEnv(command), true)
	for i, word := range words {
		name, known := names[word[:min(2, len(word))]]
		if !known {
			continue
		}
		value := word[2:]
		if value == "" && i+1 < len(words) {
			value = words[i+1]
		}
		if split := strings.IndexAny(value, "= "); name == "" && split > 0 {
			name, value = strings.ToLower(value[:split]), value[split+1:]
		}
		options[name] = append(options[name], value)
	}
	return options
}
