package request

import (
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
)

const (
	sha256Digits = 64
	sha1Digits   = 40
)

var (
	hostName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)
	// digestLabel is what openssl, a browser or Proxmox's own page puts before the digits.
	digestLabel = regexp.MustCompile(`^((sha-?(1|256))?\s*fingerprint|sha-?(1|256))\s*[=:]?`)
	separators  = regexp.MustCompile(`[\s\pZ\p{Cf}:]`)
	hexDigits   = regexp.MustCompile(`^[0-9a-f]*$`)
	sshDigest   = regexp.MustCompile(`SHA256:[A-Za-z0-9+/]{43}(\s|$)`)
)

// resolveFingerprints gives each server and each fingerprint the one spelling that Request.Fingerprints promises.
func resolveFingerprints(req *Request) error {
	if len(req.Fingerprints) == 0 {
		return nil
	}
	var faults fault.List
	resolved := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(req.Fingerprints)) {
		server, err := serverOf(key)
		if err != nil {
			faults.Add(err)
			continue
		}
		if len(req.Fingerprints[key]) == 0 {
			faults.Add(invalidFingerprint(server, "is missing"))
		}
		for _, text := range req.Fingerprints[key] {
			digits, err := digitsOf(server, text)
			faults.Add(err)
			if err == nil && !slices.Contains(resolved[server], digits) {
				resolved[server] = append(resolved[server], digits)
			}
		}
	}
	if len(faults) == 0 {
		req.Fingerprints = resolved
	}
	return faults.Err()
}

// ResolveFingerprints checks fingerprints as people paste them, and spells them as a resolved Request does.
func ResolveFingerprints(given map[string][]string) (map[string][]string, error) {
	req := Request{Fingerprints: given}
	err := resolveFingerprints(&req)
	return req.Fingerprints, err
}

// serverOf returns the host, or the host and port, that key names. A whole endpoint will do.
func serverOf(key string) (string, error) {
	invalid := func(format string, args ...any) error {
		return fault.New(fault.Request, "Invalid vms_fingerprints", format, args...).
			Then("Name the server as the endpoint does, such as pve1.example.com or pve1.example.com:8006.")
	}
	if strings.Contains(key, "@") {
		return "", invalid("A server's name holds a login.") // not quoted, since it may hold a password too
	}
	text := strings.ToLower(strings.TrimSpace(key))
	if _, err := netip.ParseAddr(text); err == nil {
		return text, nil
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	endpoint, err := url.Parse(text)
	if err != nil || !isHost(endpoint.Hostname()) {
		return "", invalid("%q is not a host, or a host and a port.", key)
	}
	if endpoint.Scheme != "https" {
		return "", invalid("%q has no certificate, since it is not https.", key)
	}
	if endpoint.Port() == "" {
		return endpoint.Hostname(), nil
	}
	port, err := strconv.ParseUint(endpoint.Port(), 10, 16)
	if err != nil || port == 0 {
		return "", invalid("The port of %q is not from 1 to 65535.", key)
	}
	return net.JoinHostPort(endpoint.Hostname(), strconv.FormatUint(port, 10)), nil
}

func isHost(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil || hostName.MatchString(text)
}

// digitsOf returns a SHA-256 as 64 hex digits. Its errors do not quote text, which may be a secret pasted by mistake.
func digitsOf(server, text string) (string, error) {
	digits := digestLabel.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "")
	digits = separators.ReplaceAllString(digits, "")
	switch {
	case digits == "":
		return "", invalidFingerprint(server, "is missing")
	case sshDigest.MatchString(text) && !hexDigits.MatchString(digits):
		return "", invalidFingerprint(server, "is that of an ssh key, not of a certificate")
	case !hexDigits.MatchString(digits):
		return "", invalidFingerprint(server, "holds more than hex digits and colons")
	case len(digits) == sha1Digits:
		return "", invalidFingerprint(server, "is a SHA-1, which can be forged")
	case len(digits) != sha256Digits:
		return "", invalidFingerprint(server, "has "+strconv.Itoa(len(digits))+" hex digits, and a SHA-256 has 64")
	}
	return digits, nil
}

func invalidFingerprint(server, cause string) error {
	return fault.New(fault.Request, "Invalid vms_fingerprints", "The fingerprint of %s %s.", server, cause).
		Then("Copy the certificate's SHA-256 from pvenode cert info on the node, " +
			"or from its page System > Certificates.")
}
