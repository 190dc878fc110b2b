package proxmox

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/eval"
)

// Drafted returns a guest as the configuration alone has it, with the name by which a host would find it.
// The name is "" for a template, and if it is secret or not known. The guest is nil if its server is not known.
func Drafted(i *eval.Instance) (m *review.Member, name string) {
	provider, err := i.Provider()
	if err != nil {
		return nil, ""
	}
	m = SketchedMember("", i)
	if m.Wants == nil { // Its addresses may be others by now, but its VMID is not.
		sketch := i.Sketch(claimsShape(i.Addr.Resource.Type))
		m.Wants = &review.Claims{VMID: guest.Sketched(i.Addr.Resource.Type, sketch).VMID}
	}
	m.Server = writtenServer(provider)
	sketch := i.Sketch(NamingShape(i.Addr.Resource))
	naming := NamingOf(i.Addr.Resource, sketch)
	if naming.Template || sketch.ContainsMarked() {
		return m, ""
	}
	return m, strings.ToLower(cmp.Or(LabelledHost(i.Addr), naming.Name))
}

// writtenServer returns the same text for provider instances that are written to have one endpoint.
func writtenServer(provider *eval.Provider) string {
	endpoint, _ := provider.Argument("endpoint").Unmark()
	if endpoint.IsNull() {
		return "PROXMOX_VE_ENDPOINT"
	}
	if endpoint.IsKnown() && endpoint.Type() == cty.String {
		if u, err := url.Parse(endpoint.AsString()); err == nil && u.Host != "" {
			return strings.ToLower(u.Host)
		}
	}
	return provider.Addr.String()
}
