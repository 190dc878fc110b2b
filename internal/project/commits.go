package project

import (
	"slices"
	"strings"

	"fleet.vms/internal/checkout"
	"fleet.vms/internal/logbook"
)

// NewLogEntry returns an entry that says which commits the configuration and the private tfvars are at.
func (p *Project) NewLogEntry(command string) logbook.Entry {
	e := logbook.Entry{Command: command, Configuration: logbook.Commit{Commit: p.Commit}}
	if p.Request.ConfigDir != "" {
		e.Configuration = localCommit(p.Request.ConfigDir)
	}
	if p.Request.VarFile != "" {
		e.VarFile = localCommit(p.Request.VarFile)
	}
	return e
}

func localCommit(at string) (c logbook.Commit) {
	c.Commit, c.Edited = checkout.Local(at, isConfiguration, isState)
	return c
}

func isConfiguration(name string) bool {
	name = strings.TrimSuffix(name, ".json")
	hasEnding := func(ending string) bool { return strings.HasSuffix(name, ending) }
	return slices.ContainsFunc([]string{".tf", ".tofu"}, hasEnding)
}

// isState reports whether a file is a state, or one of its records. Some people commit those.
func isState(name string) bool { return strings.Contains(name, ".tfstate") }
