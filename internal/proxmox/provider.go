package proxmox

import (
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/tofu/addr"
)

// IsProvider reports whether p is the provider whose resources this package knows.
func IsProvider(p addr.Provider) bool { return p.Namespace == "bpg" && p.Type == "proxmox" }

// Unchecked returns a warning if this is a release of the provider that the impacts were not checked against, else nil.
func Unchecked(p addr.Provider, version string) *fault.Fault { return impact.Unchecked(p, version) }

// Secrets returns every credential that a provider block or the environment holds. The block may be null.
func Secrets(block cty.Value) []string { return api.Secrets(block) }
