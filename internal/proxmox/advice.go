package proxmox

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/addr"
)

// causes has only the wording of the provider's errors to go by, so nothing but text depends on it.
var causes = []struct {
	wording       *regexp.Regexp
	summary, next string
}{
	{regexp.MustCompile(`is not the one in vms_fingerprints`), "has another certificate than the pinned one",
		"If its certificate was renewed, compare that fingerprint with the one that Proxmox shows under the node's " +
			"System > Certificates, and put it in vms_fingerprints. If not, something else answers in its place."},
	{regexp.MustCompile(`HTTP 401|authentication failure`), "refused the token",
		"Check its token in TF_VAR_server_api_tokens or PROXMOX_VE_API_TOKEN: " +
			"it is USER@REALM!NAME=SECRET, and may have expired."},
	{regexp.MustCompile(`HTTP 403|Permission check failed`), "denied a request",
		"Grant that privilege to the token, and to its user if the token is privilege-separated."},
	{regexp.MustCompile(`HTTP 59[56]`), "cannot reach one of its nodes", "Run again when the node is back."},
	{regexp.MustCompile(`x509:`), "has a certificate that is not trusted",
		"Compare that fingerprint with the one that Proxmox shows under the node's System > Certificates, and put " +
			"it in vms_fingerprints. Or add its CA to SSL_CERT_FILE, and use the name that it was issued for."},
	{regexp.MustCompile(`no answer from `), "does not answer",
		"Check its endpoint and that it is up, then run again. `fleet-vms doctor` tests each server."},
	{regexp.MustCompile(`(?i)API token must|credentials|must provide either`), "has no usable token",
		"Give it one in TF_VAR_server_api_tokens or PROXMOX_VE_API_TOKEN, as USER@REALM!NAME=SECRET."},
}

// ownStatus matches the provider's words for an answer that the gateway gave, where Proxmox gave none.
var ownStatus = regexp.MustCompile(fmt.Sprintf(`received an HTTP %d response - Reason: `, gateway.StatusNoAnswer))

// Explain rewrites a provider instance's fault, if it has no next step and its cause is a known one.
func Explain(f *fault.Fault, provider addr.ProviderConfig, settings cty.Value) {
	if !IsProvider(provider.Provider) || f.Next != "" || strings.Contains(f.Error(), gateway.BlockedMark) {
		return
	}
	f.Summary, f.Detail = ownStatus.ReplaceAllString(f.Summary, ""), ownStatus.ReplaceAllString(f.Detail, "")
	for _, c := range causes {
		if c.wording.MatchString(f.Summary + f.Detail) {
			key, _ := provider.Key.AsString()
			name := cmp.Or(key, provider.Alias, guest.Of(settings).Get("endpoint").Text(), "Proxmox")
			if f.Detail != "" {
				f.Summary += ": "
			}
			f.Summary, f.Detail, f.Next = "Server "+name+" "+c.summary, f.Summary+f.Detail, c.next
			return
		}
	}
}
