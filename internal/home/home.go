// Package home finds the user's own folders: what ~ stands for, and the root of our caches. It makes none of them.
package home

import (
	"os"
	"path/filepath"
	"strings"
)

// Expand returns path with the home folder in place of a leading ~. Another user's, as in ~ann, is left as it is.
// If there is no home folder, it returns path with the error.
func Expand(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	dir, err := os.UserHomeDir()
	if err != nil {
		return path, err
	}
	return filepath.Join(dir, path[1:]), nil
}

// Cache returns the path of an entry in our cache, which all of a user's runs share and which may be deleted between
// any two of them. plugins/plugin_utils keeps the binaries that it builds there too, under bin.
func Cache(elem ...string) (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "fleet-vms", filepath.Join(elem...)), nil
}
