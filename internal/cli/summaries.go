package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// Summary is a command as the manual lists it.
type Summary struct {
	Name  string // as it is typed after fleet-vms
	Short string
}

// Summaries returns every command that does work, in the order of --help.
func Summaries() []Summary {
	return summariesBelow(new(app).root())
}

func summariesBelow(parent *cobra.Command) []Summary {
	var all []Summary
	for _, cmd := range parent.Commands() {
		if cmd.HasSubCommands() {
			all = append(all, summariesBelow(cmd)...)
		} else if !cmd.Hidden {
			name := strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
			all = append(all, Summary{Name: name, Short: cmd.Short})
		}
	}
	return all
}
