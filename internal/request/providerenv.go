package request

import (
	"path"
	"strings"

	"fleet.vms/internal/fault"
)

// resolveProviderEnv trims each entry, and refuses one that could match no variable. An empty list stays set.
func resolveProviderEnv(req *Request) error {
	if req.ProviderEnv == nil {
		return nil
	}
	invalid := func(format string, args ...any) *fault.Fault {
		return fault.New(fault.Request, "Invalid vms_provider_env", format, args...)
	}
	var faults fault.List
	patterns := []string{}
	for i, entry := range req.ProviderEnv {
		pattern := strings.TrimSpace(entry)
		_, globErr := path.Match(pattern, "")
		switch {
		case pattern == "":
		case strings.Contains(pattern, "="):
			// The entry is not quoted, since its value may be a secret.
			faults.Add(invalid("Entry %d has a value.", i+1).
				Then("List only the variable's name, and set it in the run's environment."))
		case globErr != nil || strings.ContainsAny(pattern, " \t\r\n$;\"'"):
			faults.Add(invalid("%q is not a variable's name or a glob.", pattern).
				Then("List names such as HTTPS_PROXY or PROXMOX_VE_*, with commas between."))
		default:
			patterns = append(patterns, pattern)
		}
	}
	if len(faults) == 0 {
		req.ProviderEnv = patterns
	}
	return faults.Err()
}
