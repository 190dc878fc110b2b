package guest

import (
	"regexp"
	"strings"

	"fleet.vms/internal/tofu/addr"
)

// A guest whose name is missing, repeated or no host's name gets its host from its block's label instead:
// web--105 is the host web-105. That rests on the address alone, so no other guest and no rename can change it.
// The dash is doubled so that a label such as web-105, which people write by hand, keeps its meaning.

var numberedLabel = regexp.MustCompile(`^_?(.+)--([1-9]\d{2,})$`)

// LabelledHost returns the host that a guest's address names, or "" if the guest goes by its name.
func LabelledHost(a addr.Instance) string {
	if len(a.Module) > 0 || !a.Key.IsZero() || !IsAny(a.Resource) {
		return ""
	}
	parts := numberedLabel.FindStringSubmatch(a.Resource.Name)
	if parts == nil {
		return ""
	}
	return strings.ToLower(strings.ReplaceAll(parts[1], "_", ".")) + "-" + parts[2]
}

// Label returns the label for a name of letters, digits, dashes and dots. No two such names get the same.
func Label(name string) string {
	label := strings.ReplaceAll(name, ".", "_")
	if strings.IndexAny(label, "0123456789") == 0 {
		return "_" + label
	}
	return label
}
