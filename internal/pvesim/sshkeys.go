package pvesim

import (
	"crypto/rsa"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"
)

var (
	sshKeyShape = regexp.MustCompile(`(^|\s)(sk-)?(ssh|ecdsa)-\S+\s+\S`)
	escapedByte = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
)

// checkSSHKeys judges each line by itself, so a comment is refused too. With no layout a line need only
// look like a key, since tests use stand-ins such as "ssh-ed25519 AAAA".
func (s *Server) checkSSHKeys(options map[string]string) error {
	isKey := isSSHKey
	if s.options.Layout == nil {
		isKey = sshKeyShape.MatchString
	}
	// Unlike net/url, Proxmox lets a stray % stand.
	text := escapedByte.ReplaceAllStringFunc(options["sshkeys"], func(escaped string) string {
		plain, _ := url.PathUnescape(escaped)
		return plain
	})
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) != "" && !isKey(line) {
			return errors.New("SSH public key validation error")
		}
	}
	return nil
}

// isSSHKey stands for the `ssh-keygen -l` that Proxmox runs.
func isSSHKey(line string) bool {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if plain, ok := key.(ssh.CryptoPublicKey); ok {
		if key, isRSA := plain.CryptoPublicKey().(*rsa.PublicKey); isRSA {
			return key.N.BitLen() >= 1024
		}
	}
	return err == nil
}
