package scaffold

import (
	"context"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/request"
)

const whereToCompare = "Proxmox shows it under the node's System > Certificates, and so does pvenode cert info."

// trust is the server's certificate, and why it is believed.
type trust struct {
	proxmox.Certificate
	pins []string // 64 hex digits each; none if an authority vouches for it, so that a renewal breaks nothing
}

func digitsOf(fingerprint string) string {
	return strings.ToLower(strings.ReplaceAll(fingerprint, ":", ""))
}

// withColons spells a pin as Proxmox does.
func withColons(digits string) string {
	var pairs []string
	for pair := range slices.Chunk([]byte(strings.ToUpper(digits)), 2) {
		pairs = append(pairs, string(pair))
	}
	return strings.Join(pairs, ":")
}

// trustCertificate returns nil only if secrets may be sent to the server.
func (s *setup) trustCertificate(ctx context.Context) error {
	pins, err := pinsFor(s.endpoint, s.Fingerprints)
	if err != nil {
		return err
	}
	s.Progress("Asking " + s.endpoint.String())
	gateway := s.newGateway(nil)
	defer gateway.Close()
	shown, err := gateway.Certificate(ctx, s.endpoint.origin())
	if err != nil {
		return s.unreachable(err)
	}
	s.trust = trust{Certificate: shown, pins: pins}

	switch {
	case len(pins) > 0 && !slices.Contains(pins, digitsOf(shown.Fingerprint)):
		return fault.New(fault.Remote, "The server has another certificate",
			"%s shows the fingerprint %s, which is not the one in --fingerprint. The token was not sent.",
			s.endpoint, shown.Fingerprint).
			Then("Check the endpoint and the fingerprint: each node has its own. %s", whereToCompare)
	case len(pins) > 0:
	case shown.Untrusted == nil:
		s.Progress("An authority vouches for its certificate, which has the fingerprint " + shown.Fingerprint)
	default:
		if err := s.confirmCertificate(ctx); err != nil {
			return err
		}
		s.trust.pins = []string{digitsOf(shown.Fingerprint)}
	}
	s.checkCertificateForTofu()
	return nil
}

func (s *setup) confirmCertificate(ctx context.Context) error {
	refusal := fault.New(fault.Request, "The server's certificate is not confirmed",
		"No authority vouches for that of %s, so the token was not sent. Its fingerprint is %s.",
		s.endpoint, s.trust.Fingerprint).
		Then("%s If they agree, run again with --fingerprint %s", whereToCompare, s.trust.Fingerprint)
	if s.Asker == nil {
		return refusal
	}
	s.Asker.Say("No authority vouches for its certificate, which has the SHA-256 fingerprint")
	s.Asker.Say("  " + s.trust.Fingerprint)
	s.Asker.Say(whereToCompare)
	confirmed := false
	err := s.askUntil(ctx, "Is it the same? (yes/no): ", false, func(answer string) error {
		confirmed = slices.Contains([]string{"y", "yes"}, strings.ToLower(answer))
		if !confirmed && !slices.Contains([]string{"n", "no"}, strings.ToLower(answer)) {
			return fault.New(fault.Request, "This question has no default", "Type yes or no.")
		}
		return nil
	})
	if err == nil && !confirmed {
		return refusal
	}
	return err
}

// checkCertificateForTofu warns if the saved certificate will not do for tofu, which checks its names and dates.
func (s *setup) checkCertificateForTofu() {
	certificate := s.trust.Untrusted
	if certificate == nil {
		return
	}
	const summary = "Plain tofu will refuse the server's certificate"
	if certificate.VerifyHostname(s.endpoint.host) != nil {
		names := slices.Clone(certificate.DNSNames)
		for _, ip := range certificate.IPAddresses {
			names = append(names, ip.String())
		}
		s.warn(fault.New(fault.Remote, summary, "It is not for %s. Its names are: %s.", s.endpoint.host, listed(names)).
			Then("fleet-vms and Ansible go by the fingerprint. To run tofu too, use one of those names in %s and %s.",
				tfvarsFile, projectFile))
	}
	if time.Now().After(certificate.NotAfter) {
		s.warn(fault.New(fault.Remote, summary, "It expired on %s.", certificate.NotAfter.Format(time.DateOnly)).
			Then("fleet-vms and Ansible go by the fingerprint. To run tofu too, renew it, and replace it in %s and %s.",
				certificateFile, projectFile))
	}
}

// pinsFor reads the values of --fingerprint, which must all be for this endpoint.
func pinsFor(e endpoint, flags []string) ([]string, error) {
	given := map[string][]string{}
	for _, text := range flags {
		// Before an = there is a host, or else openssl's "sha256 Fingerprint".
		host, digest, found := strings.Cut(text, "=")
		if !found || strings.HasSuffix(strings.ToLower(host), " fingerprint") {
			host, digest = e.host, text
		}
		given[host] = append(given[host], digest)
	}
	resolved, err := request.ResolveFingerprints(given)
	if err != nil {
		return nil, err
	}
	var pins []string
	for _, host := range slices.Sorted(maps.Keys(resolved)) {
		if host != e.host && host != net.JoinHostPort(e.host, e.port) {
			return nil, fault.New(fault.Request, "The fingerprint is for another server",
				"--fingerprint names %s, but the endpoint is %s.", host, e).Then("Give the SHA-256 alone.")
		}
		pins = append(pins, resolved[host]...)
	}
	slices.Sort(pins)
	return slices.Compact(pins), nil
}
