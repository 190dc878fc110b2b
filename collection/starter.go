// Package collection holds what ships beside the code, for the binary to carry.
package collection

import "embed"

//go:embed starter/envs/prod/*.tf starter/modules/vm/*.tf
var files embed.FS

// Starter is the built-in configuration. Its root module is envs/prod.
var Starter = subtree(files, "starter")
