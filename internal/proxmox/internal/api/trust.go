package api

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
)

// Trust is how a server's certificate is checked.
type Trust int

// The ways to check it. A fingerprint outranks the others.
const (
	ByAuthority Trust = iota
	ByFingerprint
	Unverified
)

// Untrusted is a certificate that failed its check. Nothing was sent to its server.
type Untrusted struct {
	Fingerprint string // the one that it has
	Why         error  // why no authority vouches for it; nil if it is not the pinned one

	leaf *x509.Certificate // set with Why
}

func (u *Untrusted) Error() string {
	if u.Why == nil {
		return "its certificate is not the one in vms_fingerprints: it has the fingerprint " + u.Fingerprint
	}
	return fmt.Sprintf("%v; its certificate has the fingerprint %s", u.Why, u.Fingerprint)
}

// trust checks one server's certificates.
type trust struct {
	settings settings
	pins     []string
	seen     atomic.Value // the fingerprint of the latest certificate
}

func newTrust(s settings, fingerprints map[string][]string) *trust {
	endpoint, _ := url.Parse(strings.ToLower(s.endpoint))
	pins, ok := fingerprints[net.JoinHostPort(endpoint.Hostname(), cmp.Or(endpoint.Port(), "443"))]
	if !ok {
		pins = fingerprints[endpoint.Hostname()]
	}
	return &trust{settings: s, pins: pins}
}

func (t *trust) config() *tls.Config {
	return &tls.Config{
		MinVersion: tlsVersions[t.settings.minTLS],
		//nolint:gosec // Either verify checks it, or that is the user's choice, as for the provider.
		InsecureSkipVerify: t.settings.insecure || len(t.pins) > 0,
		VerifyConnection:   t.verify,
	}
}

func (t *trust) verify(state tls.ConnectionState) error {
	leaf := state.PeerCertificates[0]
	t.seen.Store(fingerprintOf(leaf))
	if len(t.pins) > 0 && !slices.Contains(t.pins, fmt.Sprintf("%x", sha256.Sum256(leaf.Raw))) {
		return &Untrusted{Fingerprint: fingerprintOf(leaf)}
	}
	return nil
}

// explain adds the fingerprint to the error of a certificate that no authority vouches for.
func (t *trust) explain(err error) error {
	failed, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok || len(failed.UnverifiedCertificates) == 0 {
		return err
	}
	leaf := failed.UnverifiedCertificates[0]
	untrusted := &Untrusted{Fingerprint: fingerprintOf(leaf), Why: failed.Err, leaf: leaf}
	t.seen.Store(untrusted.Fingerprint)
	return untrusted
}

// fingerprintOf spells a certificate's SHA-256 as Proxmox shows it.
func fingerprintOf(certificate *x509.Certificate) string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(certificate.Raw)), " ", ":")
}

// Trust returns how the server's certificate is checked.
func (c *Client) Trust() Trust {
	switch {
	case len(c.trust.pins) > 0:
		return ByFingerprint
	case c.settings.insecure:
		return Unverified
	}
	return ByAuthority
}

// Fingerprint returns that of the certificate that the server showed last, trusted or not. It is "" before any call.
func (c *Client) Fingerprint() string {
	seen, _ := c.trust.seen.Load().(string)
	return seen
}
