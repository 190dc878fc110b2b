// Package collection holds what ships beside the code, for the binary to carry.
package collection

import (
	"embed"
	"io/fs"
)

//go:embed starter/envs/prod/*.tf starter/modules/vm/*.tf
var files embed.FS

// Starter is the built-in configuration. Its root module is envs/prod.
var Starter = starter()

func starter() fs.FS {
	tree, err := fs.Sub(files, "starter")
	if err != nil {
		panic(err) // only for a malformed path, and this one is a constant
	}
	return tree
}
