package scaffold

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/home"
)

const (
	maxKeyFile = 1 << 20
	keyAdvice  = "Give --ssh-key a public key, or its file, such as ~/.ssh/id_ed25519.pub."
)

var (
	// privateKey matches the head of one in PEM's or PuTTY's form, and the start of OpenSSH's without its head.
	privateKey = regexp.MustCompile(`PRIVATE KEY|PuTTY-User-Key-File|b3BlbnNzaC1rZXktdjE`)
	keyType    = regexp.MustCompile(`(^|\s)(sk-)?(ssh|ecdsa)-\S+\s`)
	// keyMaterial could be a line of a private key, so a message must not quote it.
	keyMaterial = regexp.MustCompile(`^[A-Za-z0-9+/=]{20,}$|\n`)
	// usualIdentity matches the files in ~/.ssh that ssh tries unasked.
	usualIdentity = regexp.MustCompile(`^id_(rsa|ecdsa|ed25519)(_sk)?\.pub$`)
)

// publicKey is a line for a guest's authorized_keys.
type publicKey struct {
	line string
	file string // "" if the key itself was given
}

// readKeys takes a file of public keys, or the keys themselves. No error quotes anything that could be a private one.
func readKeys(given string) ([]publicKey, error) {
	if privateKey.MatchString(given) || keyType.MatchString(given) && !exists(given) {
		return parseKeys(given, "")
	}
	path, _ := home.Expand(given) // With no home, the file is missing.
	text, err := readLimited(path)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		shown := printable(given)
		if keyMaterial.MatchString(given) {
			shown = "What was given"
		}
		return nil, fault.New(fault.Request, "Can't read the ssh key",
			"%s is no public key, and can't be read as a file: %w.", shown, e.Err).Then(keyAdvice)
	}
	return parseKeys(text, path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func readLimited(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxKeyFile))
	return string(text), err
}

func parseKeys(text, file string) ([]publicKey, error) {
	subject := "What was given"
	if file != "" {
		subject = printable(file)
	}
	if privateKey.MatchString(text) {
		f := fault.New(fault.Request, "The ssh key is a private one", "%s is secret, and was not used.", subject)
		if file != "" && exists(file+".pub") {
			f.Detail += " Its public key is " + subject + ".pub."
		}
		return nil, f.Then(keyAdvice)
	}
	var keys []publicKey
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") { // Proxmox refuses a comment among the keys.
			continue
		}
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil {
			return nil, fault.New(fault.Request, "Invalid ssh key",
				"%s has no public key in OpenSSH's form on line %d. It may be cut short.", subject, i+1).Then(keyAdvice)
		}
		keys = append(keys, publicKey{line: strings.ToValidUTF8(line, "?"), file: file})
	}
	if len(keys) == 0 {
		return nil, fault.New(fault.Request, "Invalid ssh key", "%s holds no key.", subject).Then(keyAdvice)
	}
	return keys, nil
}

// takeKeys makes these the project's keys, unless one of them is at fault.
func (s *setup) takeKeys(given []string) error {
	var faults fault.List
	s.keys, s.defaults.SSHKeys = nil, nil
	for _, text := range given {
		keys, err := readKeys(text)
		faults.Add(err)
		for _, key := range keys {
			if !slices.Contains(s.defaults.SSHKeys, key.line) {
				s.keys = append(s.keys, key)
				s.defaults.SSHKeys = append(s.defaults.SSHKeys, key.line)
			}
		}
	}
	return faults.Err()
}

func (s *setup) readKeyFlags() error { return s.takeKeys(s.SSHKeys) }

// ownKeys offers the public keys in ~/.ssh, first those that ssh tries unasked.
func ownKeys() []choice {
	dir, _ := home.Expand("~/.ssh") // With no home, there are none.
	entries, _ := os.ReadDir(dir)
	var usual, others []choice
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasSuffix(name, ".pub") || strings.HasSuffix(name, "-cert.pub") {
			continue
		}
		c := choice{value: "~/.ssh/" + name}
		keys, err := readKeys(c.value)
		if err != nil {
			continue
		}
		_, c.note, _, _, _ = ssh.ParseAuthorizedKey([]byte(keys[0].line))
		if usualIdentity.MatchString(name) {
			usual = append(usual, c)
		} else {
			others = append(others, c)
		}
	}
	return append(usual, others...)
}

func (s *setup) chooseKeys(ctx context.Context) error {
	if len(s.SSHKeys) > 0 {
		return nil
	}
	var err error
	switch own := ownKeys(); {
	case s.Asker != nil:
		err = s.askForKeys(ctx, own)
	case len(own) > 1:
		err = fault.New(fault.Request, "Several ssh keys", "You have: %s.", listed(values(own))).
			Then("Choose with --ssh-key, which may repeat.")
	default:
		err = s.takeKeys(values(own))
	}
	if err == nil && len(s.keys) == 0 {
		s.warn(fault.New(fault.Request, "No ssh key", "Nothing can log in to a guest that is made without one.").
			Then("Make one with ssh-keygen, and add its .pub file's line to ssh_keys in %s.", tfvarsFile))
	}
	return err
}

var numberList = regexp.MustCompile(`^[\d, ]+$`)

func (s *setup) askForKeys(ctx context.Context, own []choice) error {
	choices := append(own, choice{label: "none for now"})
	s.showMenu("Which ssh keys may log in? Type one or more numbers, a file, or a public key.", choices)
	return s.askUntil(ctx, "Keys [1]: ", false, func(answer string) error {
		answers := []string{answer}
		if numberList.MatchString(answer) {
			answers = strings.Fields(strings.ReplaceAll(answer, ",", " "))
		}
		var given []string
		for _, one := range answers {
			if value := picked(one, choices); value != "" {
				given = append(given, value)
			}
		}
		return s.takeKeys(given)
	})
}

// identityFile returns the private key that ssh must be told of, or "" if it needs no telling or none is known.
func (s *setup) identityFile() string {
	sshDir, _ := home.Expand("~/.ssh")
	identity := ""
	for _, key := range s.keys {
		path, err := filepath.Abs(key.file)
		private, isPair := strings.CutSuffix(path, ".pub")
		switch {
		case err != nil || !isPair || !exists(private):
		case filepath.Dir(path) == sshDir && usualIdentity.MatchString(filepath.Base(path)):
			return ""
		case identity != "":
		case filepath.Dir(path) == sshDir:
			identity = "~/.ssh/" + filepath.Base(private)
		default:
			identity = private
		}
	}
	return identity
}
