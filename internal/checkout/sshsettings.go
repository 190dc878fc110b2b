package checkout

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anmitsu/go-shlex"
	"golang.org/x/crypto/ssh"
)

// sshSettings is what ssh itself would use to reach a location.
type sshSettings struct {
	host, port, user string
	identities       []string // files
	chosen           bool     // the user named the identities
	agent            string   // its socket, if there is one
	knownHosts       []string // files that exist
	alias            string   // the name that those know the host by, whatever its port

	// Sentences on settings that ssh might apply and we do not: those that choose the way to the server, and
	// those that can only explain a failed login.
	routeNotes, loginNotes []string
}

func (s sshSettings) address() string { return net.JoinHostPort(s.host, s.port) }

// knownAs returns the host and the port under which the server's key is looked up.
func (s sshSettings) knownAs() string {
	if s.alias != "" {
		return net.JoinHostPort(s.alias, "22")
	}
	return s.address()
}

// order puts the likeliest keys first, since a server allows only a few tries.
func (s sshSettings) order(fromFiles, fromAgent []ssh.Signer) []ssh.Signer {
	if s.chosen {
		return append(fromFiles, fromAgent...)
	}
	return append(fromAgent, fromFiles...)
}

func readSSHSettings(at location) sshSettings {
	c := &sshConfig{host: at.host, options: map[string][]sshOption{}}
	c.add(sshOption{name: "user", args: strings.Fields(at.user)})
	c.add(sshOption{name: "port", args: strings.Fields(at.port)})
	c.addCommand(os.Getenv("GIT_SSH_COMMAND"))
	if file := cmp.Or(c.value("-f"), "~/.ssh/config"); file != "none" {
		c.load(expandHome(file))
	}
	s := sshSettings{host: c.hostName(), port: cmp.Or(c.value("port"), "22"), user: c.user(), agent: c.agent()}
	s.alias = strings.ToLower(c.value("hostkeyalias"))
	for _, o := range c.options["identityfile"] {
		s.chosen = true
		if file := c.expand(o.args[0]); file != "none" && !slices.Contains(s.identities, file) {
			s.identities = append(s.identities, file)
		}
	}
	if !s.chosen {
		s.identities = existing("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")
	}
	s.knownHosts = existing(slices.Concat(
		c.files("userknownhostsfile", "~/.ssh/known_hosts", "~/.ssh/known_hosts2"),
		filepath.SplitList(os.Getenv("SSH_KNOWN_HOSTS")),
		c.files("globalknownhostsfile", "/etc/ssh/ssh_known_hosts"))...)
	s.routeNotes = c.notes([]string{"hostname", "port"}, "proxyjump", "proxycommand", "canonicalizehostname")
	s.loginNotes = c.notes([]string{"user", "identityfile", "identityagent", "userknownhostsfile", "hostkeyalias"},
		"certificatefile", "pkcs11provider", "knownhostscommand", "stricthostkeychecking",
		"gssapiauthentication", "bindaddress", "bindinterface", "hostkeyalgorithms", "kexalgorithms", "ciphers")
	return s
}

func (c *sshConfig) files(name string, defaults ...string) []string {
	var files []string
	for _, file := range c.args(name) {
		files = append(files, c.expand(file))
	}
	if files == nil {
		return defaults
	}
	return files
}

func (c *sshConfig) agent() string {
	switch socket := cmp.Or(c.value("identityagent"), "SSH_AUTH_SOCK"); {
	case socket == "none":
		return ""
	case socket == "SSH_AUTH_SOCK":
		return os.Getenv(socket)
	case strings.HasPrefix(socket, "$"):
		return os.ExpandEnv(socket)
	default:
		return c.expand(socket)
	}
}

// notes names the options that are set and that we lack, and those of either list that may or may not be set.
// It quotes no value, since a command may hold a secret.
func (c *sshConfig) notes(honoured []string, lacking ...string) []string {
	var notes []string
	for _, name := range lacking {
		asWeDo := []string{"", "none", "no"}
		if name == "stricthostkeychecking" {
			asWeDo = []string{"", "yes", "ask"}
		}
		if !slices.Contains(asWeDo, strings.ToLower(c.value(name))) {
			o := c.options[name][0]
			notes = append(notes, fmt.Sprintf("%s (%s) is not supported.", o.name, o.place))
		}
	}
	for _, o := range c.undecided {
		note := fmt.Sprintf("%s (%s) was skipped, since only ssh can judge its Match.", o.name, o.place)
		if slices.Contains(slices.Concat(honoured, lacking), strings.ToLower(o.name)) && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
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

// addCommand takes in the options on an ssh command line.
func (c *sshConfig) addCommand(command string) {
	const place = "GIT_SSH_COMMAND"
	names := map[string]string{
		"-i": "IdentityFile", "-p": "Port", "-l": "User", "-J": "ProxyJump", "-F": "-F", "-o": "",
	}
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
		if name == "" {
			c.add(parseSSHOption(value, place))
		} else {
			c.add(sshOption{name: name, args: []string{value}, place: place})
		}
	}
}
