package project

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/renameio/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"

	"fleet.vms/internal/home"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// idlePlans keeps, for each guest of one state, a keyed hash of the last question that the provider answered with
// no change. Planning a guest takes the provider longer than reading it, and asks nothing of Proxmox.
// The file is a cache: if it is missing, stale or damaged, the provider is asked.
type idlePlans struct {
	project *Project
	load    func() (path string)

	mu      sync.Mutex
	hashes  map[string][]byte // by address
	changed bool
}

func newIdlePlans(p *Project) *idlePlans {
	idle := &idlePlans{project: p, hashes: map[string][]byte{}}
	idle.load = sync.OnceValue(func() string {
		path, _ := home.Cache("idle", fmt.Sprintf("%x", sha256.Sum256([]byte(p.Location.String()))))
		text, _ := os.ReadFile(path)
		var stored map[string][]byte
		if json.Unmarshal(text, &stored) == nil && stored != nil {
			idle.hashes = stored
		}
		return path
	})
	return idle
}

func (idle *idlePlans) Knows(r *engine.Remote, prior provider.Object, config cty.Value) (bool, func()) {
	hash := idle.hash(r, prior, config)
	if hash == nil {
		return false, nil
	}
	idle.load()
	address := r.Addr.String()
	idle.mu.Lock()
	defer idle.mu.Unlock()
	return hmac.Equal(idle.hashes[address], hash), func() {
		idle.mu.Lock()
		defer idle.mu.Unlock()
		idle.hashes[address] = hash
		idle.changed = true
	}
}

// hash covers the provider's program, its settings and all that it is sent. It is nil if the answer is not to be kept.
func (idle *idlePlans) hash(r *engine.Remote, prior provider.Object, config cty.Value) []byte {
	program := idle.project.foundPackage(r.Provider.Provider)
	if !proxmox.IsProvider(r.Provider.Provider) || !proxmox.IsGuest(r.Addr.Resource) ||
		program.Hash == "" || prior.Value.IsNull() {
		return nil
	}
	mac := hmac.New(sha256.New, idle.project.Seal.Pepper())
	fmt.Fprintf(mac, "%q %q", program.Hash, prior.Private)
	for _, v := range []cty.Value{r.Settings, prior.Value, config} {
		packed, err := msgpack.Marshal(v, v.Type())
		if err != nil {
			return nil
		}
		mac.Write(packed)
	}
	return mac.Sum(nil)
}

func (idle *idlePlans) save() {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	if !idle.changed {
		return
	}
	path := idle.load()
	text, err := json.Marshal(idle.hashes)
	if err == nil && path != "" && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = renameio.WriteFile(path, text, 0o600)
	}
}
