package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"fleet.vms/internal/stateops"
	"fleet.vms/internal/tofu/plain"
)

func init() { register(showCommand) }

func showCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show NAME|ADDRESS...",
		Short: "Show what the state holds of a VM or a resource",
		Long: `Show what the state holds of a VM or a resource, with sensitive values hidden. The text leaves
out what is null or empty; --json has it all. It takes no lock and does not ask Proxmox.`,
		Example: `  fleet-vms show id01
  fleet-vms show 'module.vm["id01"].proxmox_virtual_environment_vm.this' --json`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	req := projectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		res := stateops.Show(cmd.Context(), *req, names, a.progress)
		return a.printStateResult(res, func() {
			for _, r := range res.Resources {
				if len(r.Notes) > 0 {
					r.Address += " (" + strings.Join(r.Notes, ", ") + ")"
				}
				a.say(r.Address)
				for _, line := range valueLines("", r.Values) {
					a.say("  " + line)
				}
			}
		})
	}
	return cmd
}

// valueLines returns a line for each part of a value that is set, as in `disk[0].size = 20`.
func valueLines(path string, value any) (lines []string) {
	switch v := value.(type) {
	case nil:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			lines = append(lines, valueLines(strings.TrimPrefix(path+"."+key, "."), v[key])...)
		}
	case []any:
		for i, element := range v {
			lines = append(lines, valueLines(fmt.Sprintf("%s[%d]", path, i), element)...)
		}
	default:
		if v != "" {
			lines = []string{path + " = " + scalar(v)}
		}
	}
	return lines
}

func scalar(value any) string {
	if value == plain.Sensitive {
		return plain.Sensitive
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a plain value always encodes
	return strings.TrimSpace(text.String())
}
