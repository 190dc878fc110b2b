// Package semaphore holds the files that `fleet-vms semaphore init` writes into a user's repo.
package semaphore

import "embed"

// Project is the project file, with its blanks still to be filled in.
//
//go:embed fleet-semaphore.yml
var Project string

// Playbooks holds the templates' playbooks, in the folder playbooks.
//
//go:embed playbooks/*.yml
var Playbooks embed.FS
