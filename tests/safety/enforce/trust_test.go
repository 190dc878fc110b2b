package enforce

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

// selfSigned returns a fleet whose server no authority vouches for, with its host and port and its fingerprint.
func selfSigned(t *testing.T) (f *testkit.Fleet, address *url.URL, fingerprint string) {
	t.Parallel()
	f = testkit.NewFleet(t, testkit.FleetOptions{})
	f.Servers["pve"]["insecure"] = false
	f.AddVM("web")
	address, _ = url.Parse(f.Sim.Endpoint())
	certificate, _ := pem.Decode(f.Sim.CertificatePEM())
	return f, address, strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(certificate.Bytes)), " ", ":")
}

var another = strings.Repeat("ab", sha256.Size)

func says(t *testing.T, o *testkit.Outcome, code int, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(o.Stdout+o.Stderr, word) || o.Code != code {
			t.Errorf("want exit code %d and %q from %v", code, word, o)
		}
	}
}

func TestAFingerprintTakesThePlaceOfInsecure(t *testing.T) {
	f, address, fingerprint := selfSigned(t)
	says(t, f.Apply("web"), 3, "not trusted", fingerprint, "vms_fingerprints")
	says(t, f.CLI("doctor"), 1, "--fingerprint "+address.Host+"="+fingerprint)
	if f.Sim.Requests() > 0 {
		t.Errorf("Proxmox got %v", f.Sim.Counts())
	}
	f.Apply("web", "--fingerprint", address.Host+"="+fingerprint).OK()
	says(t, f.CLI("doctor", "--fingerprint", address.Host+"="+fingerprint), 0, "trusted by its fingerprint "+fingerprint)
	f.Module(testkit.Values{
		"hosts":        []any{f.Host("web")},
		"fingerprints": testkit.Values{address.Hostname(): []string{another, strings.ToLower(fingerprint)}},
	}).Unchanged()
}

func TestAMismatchSendsNothingEvenWithInsecure(t *testing.T) {
	f, address, fingerprint := selfSigned(t)
	f.Servers["pve"]["insecure"] = true
	says(t, f.CLI("doctor"), 0, "insecure is set", fingerprint)
	says(t, f.Apply("web", "--fingerprint", "misspelt.invalid="+another), 0, "Certificate is not checked")
	f.Sim.Reset()
	// The entry for the port outranks the one for the host.
	pins := []string{"--fingerprint", address.Host + "=" + another, "--fingerprint", address.Hostname() + "=" + fingerprint}
	says(t, f.Apply(append(pins, "web")...), 3, "another certificate than the pinned one", fingerprint)
	says(t, f.CLI(append([]string{"doctor"}, pins...)...), 1, "is not the one in vms_fingerprints", fingerprint)
	if f.Sim.Requests() > 0 {
		t.Errorf("Proxmox got %v", f.Sim.Counts())
	}
}
