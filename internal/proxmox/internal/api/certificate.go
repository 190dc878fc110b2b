package api

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"

	"github.com/zclconf/go-cty/cty"
)

// Certificate is the one that a server shows.
type Certificate struct {
	Fingerprint string            // as Proxmox spells it
	Untrusted   *x509.Certificate // the certificate itself, if no authority vouches for it
	Why         error             // why none does
}

// Certificate asks a server for its certificate. It sends no credential and no header, and heeds neither
// insecure nor a fingerprint. origin is https://HOST:PORT.
func (c *Connector) Certificate(ctx context.Context, origin string) (Certificate, error) {
	s := settings{endpoint: origin, minTLS: c.read(cty.NilVal).minTLS}
	client := &Client{settings: s, watch: newWatch(origin, c.Limits), trust: newTrust(s, nil)}
	client.transport = newTransport(c.proxyFor(origin), client.trust)
	defer client.transport.CloseIdleConnections()

	// The login page's list of realms is open to all. Any other path would be refused, after a delay of 3 s.
	_, err := client.exchange(ctx, newRequest(http.MethodGet, "/access/domains", nil), nil)
	if untrusted, ok := errors.AsType[*Untrusted](err); ok {
		return Certificate{Fingerprint: untrusted.Fingerprint, Untrusted: untrusted.leaf, Why: untrusted.Why}, nil
	}
	if failed, ok := errors.AsType[*Error](err); ok { // The path would only puzzle.
		return Certificate{}, errors.New(failed.Reason)
	}
	return Certificate{Fingerprint: client.Fingerprint()}, err
}
