package request

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	digits = "0a1b2c3d4e5f60718293a4b5c6d7e8f90a1b2c3d4e5f60718293a4b5c6d7e8f9"
	colons = "0A:1B:2C:3D:4E:5F:60:71:82:93:A4:B5:C6:D7:E8:F9:0A:1B:2C:3D:4E:5F:60:71:82:93:A4:B5:C6:D7:E8:F9"
)

// resolved returns a request that is sound but for what edit does to it, after Resolve.
func resolved(t *testing.T, edit func(*Request)) (Request, error) {
	t.Helper()
	req := Defaults()
	req.Starter, req.LocalStateDir = true, t.TempDir()
	edit(&req)
	err := req.Resolve()
	return req, err
}

func TestFingerprintsAsPasted(t *testing.T) {
	t.Parallel()
	pasted := []string{
		digits, colons, strings.ToUpper(digits), " " + colons + "\r\n", "sha256 Fingerprint=" + colons,
		"SHA256 Fingerprint=" + colons, "SHA-256 Fingerprint\t" + colons, "Fingerprint: " + colons, "sha256:" + digits,
		strings.ReplaceAll(colons, ":", " "), "\u200e" + digits + "\u00a0", colons[:48] + "\n" + colons[48:],
	}
	for key, server := range map[string]string{
		" PVE1.Example.com ":                "pve1.example.com",
		"pve1:8006":                         "pve1:8006",
		"pve1:8006/":                        "pve1:8006",
		"HTTPS://pve1:8006/api2/json":       "pve1:8006",
		"https://pve1:8006/#v1:0:18:4:::::": "pve1:8006",
		"https://pve1/":                     "pve1",
		"192.0.2.1":                         "192.0.2.1",
		"2001:DB8::1":                       "2001:db8::1",
		"[2001:db8::1]":                     "2001:db8::1",
		"https://[2001:db8::1]:8006":        "[2001:db8::1]:8006",
	} {
		req, err := resolved(t, func(r *Request) { r.Fingerprints = map[string][]string{key: pasted} })
		if diff := cmp.Diff(map[string][]string{server: {digits}}, req.Fingerprints); err != nil || diff != "" {
			t.Errorf("%q: error %v (-want +got):\n%s", key, err, diff)
		}
	}
}

func TestTwoSpellingsOfAServerAddUp(t *testing.T) {
	t.Parallel()
	other := strings.Repeat("ab", 32)
	req, err := resolved(t, func(r *Request) { r.Fingerprints = map[string][]string{"PVE": {digits}, "pve": {other}} })
	if diff := cmp.Diff(map[string][]string{"pve": {digits, other}}, req.Fingerprints); err != nil || diff != "" {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

func TestRefusedFingerprints(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		key    string
		values []string
		want   string
	}{
		"SHA-1":         {"pve", []string{"SHA1 Fingerprint=" + colons[:59]}, "of pve is a SHA-1"},
		"cut short":     {"pve", []string{digits, colons[:92]}, "of pve has 62 hex digits"},
		"ssh's":         {"pve", []string{"SHA256:" + strings.Repeat("Zz9", 14) + "Q"}, "that of an ssh key"},
		"a token":       {"pve", []string{"root@pam!ci=s3cret"}, "more than hex digits"},
		"empty list":    {"pve", nil, "of pve is missing"},
		"empty":         {"pve", []string{" "}, "of pve is missing"},
		"no host":       {"", []string{digits}, `"" is not a host`},
		"openssl's key": {"sha256 Fingerprint", []string{colons}, "is not a host"},
		"wildcard":      {"*.example.com", []string{digits}, "is not a host"},
		"bad port":      {"pve:80066", []string{digits}, "is not from 1 to 65535"},
		"plain http":    {"http://pve:8006", []string{digits}, "is not https"},
		"a login":       {"https://root:s3cret@pve", []string{digits}, "holds a login"},
	} {
		_, err := resolved(t, func(r *Request) { r.Fingerprints = map[string][]string{tc.key: tc.values} })
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q and no secret", name, err, tc.want)
		}
	}
}
