package project

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"fleet.vms/internal/home"
	"fleet.vms/internal/storage/seal"
)

// startKeyDerivation starts the run's one key derivation before the clone, with the salt
// that the last such run ended with, and has Close note this run's for the next.
// The file is a cache: if it is missing, stale or torn, the key is derived later.
func (p *Project) startKeyDerivation() *seal.HeadStart {
	req := p.Request
	// The repository's URL stays out of the name, as it may hold a token.
	options := []string{req.ConfigDir, req.ProjectDir, req.Env, req.VarFile, req.Backend, req.LocalStateDir}
	file, err := home.Cache("salts", fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(options, "\x00")))))
	if err != nil {
		return nil
	}
	last, _ := os.ReadFile(file)
	p.cleanups = append(p.cleanups, func() {
		if p.Seal == nil {
			return
		}
		hint := p.Seal.Hint()
		if hint != nil && !bytes.Equal(hint, last) && os.MkdirAll(filepath.Dir(file), 0o700) == nil {
			_ = os.WriteFile(file, hint, 0o600)
		}
	})
	return seal.Guess(last)
}
