package preflight

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

var (
	publicKey = regexp.MustCompile(`(^|\s)(ssh|ecdsa|sk)-\S+\s+\S`)
	commonKey = regexp.MustCompile(`^(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+)\s`)
)

// sshKeys catches what is no public key at all, such as a file's path.
func (s *subject) sshKeys() {
	for _, number := range s.keysWith(func(line string) bool { return !publicKey.MatchString(line) }) {
		s.invalid(fmt.Sprintf("an ssh key, number %d of its keys, that is no public key", number),
			"Give the content of a .pub file, on one line.")
	}
}

// damagedKeys catches a key that was cut short. The simulator with no layout takes any stand-in for one.
func (s *subject) damagedKeys(ctx context.Context) {
	if !s.sets("initialization") || s.after.Container {
		return
	}
	for _, number := range s.keysWith(isDamaged) {
		if !s.server.standsForAny(ctx, s.after.Node) {
			s.invalid(fmt.Sprintf("an ssh key, number %d of its keys, that is damaged or cut short", number),
				"Copy it from its .pub file again.")
		}
	}
}

// isDamaged leaves rarer types of key to Proxmox, whose ssh-keygen may know more of them.
func isDamaged(line string) bool {
	_, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	return err != nil && commonKey.MatchString(line)
}

// keysWith numbers the keys that have such a line. No message shows a key, as it may be a private one.
func (s *subject) keysWith(bad func(line string) bool) (numbers []int) {
	for i, key := range s.after.Value.Get("initialization", "user_account", "keys").List() {
		if slices.ContainsFunc(strings.Split(key.Text(), "\n"), func(line string) bool {
			line = strings.TrimSpace(line)
			return line != "" && bad(line)
		}) {
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}
