package collection

import (
	"embed"
	"io/fs"
)

//go:embed project/opentofu/*.tf project/opentofu/guest/*.tf
var projectFiles embed.FS

// Project is the general configuration that `fleet-vms init` copies into a new project.
// Its top is the root module, which calls the module in the folder guest.
var Project = subtree(projectFiles, "project/opentofu")

func subtree(files fs.FS, dir string) fs.FS {
	tree, err := fs.Sub(files, dir)
	if err != nil {
		panic(err) // only for a malformed path, and each is a constant
	}
	return tree
}
