package proxmox

import (
	"cmp"
	"regexp"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/addr"
)

// causes has only the wording of the provider's errors to go by, so nothing but text depends on it.
var causes = []struct {
	wording       *regexp.Regexp
	summary, next string
}{
	{regexp.MustCompile(`HTTP 401|authentication failure`), "refused the token",
		"Check its token in TF_VAR_server_api_tokens or PROXMOX_VE_API_TOKEN: " +
			"it is USER@REALM!NAME=SECRET, and may have expired."},
	{regexp.MustCompile(`HTTP 403|Permission check failed`), "denied a request",
		"Grant that privilege to the token, and to its user if the token is privilege-separated."},
	{regexp.MustCompile(`HTTP 59[56]`), "cannot reach one of its nodes", "Run again when the node is back."},
	{regexp.MustCompile(`x509:`), "has a certificate that is not trusted",
		"Add its CA to this machine's trust or to SSL_CERT_FILE, use the name that it was issued for, " +
			"or set the server's insecure = true."},
	{regexp.MustCompile(`connection refused|connection reset|no such host|no route to host|` +
		`network is unreachable|i/o timeout|handshake timeout|EOF`),
		"does not answer",
		"Check its endpoint and that it is up, then run again. `fleet-vms doctor` tests each server."},
	{regexp.MustCompile(`(?i)API token must|credentials|must provide either`), "has no usable token",
		"Give it one in TF_VAR_server_api_tokens or PROXMOX_VE_API_TOKEN, as USER@REALM!NAME=SECRET."},
}

// Explain rewrites a provider instance's fault, if it has no next step and its cause is a known one.
func Explain(f *fault.Fault, provider addr.ProviderConfig, settings cty.Value) {
	if !IsProvider(provider.Provider) || f.Next != "" {
		return
	}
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
