package operation

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"

	"fleet.vms/internal/proxmox/internal/guest"
)

// Echoes are the parts of one guest that were written, and were read back as something else.
type Echoes struct {
	guest.Identity
	Salt  string          `json:"salt"`
	Parts map[string]Echo `json:"parts"` // by path
}

// Echo has the hashes of both values, either of which may be a secret.
type Echo struct {
	Written string `json:"written"`
	Read    string `json:"read"`
}

// ReadEchoes returns none if the text can't be read, or is of an earlier guest with this VMID.
func ReadEchoes(text json.RawMessage, of guest.Identity) Echoes {
	var e Echoes
	if json.Unmarshal(text, &e) != nil || e.Compare(of) == guest.Disproven {
		return Echoes{}
	}
	return e
}

// Encode returns nil if there is no echo.
func (e *Echoes) Encode() (json.RawMessage, error) {
	if len(e.Parts) == 0 {
		return nil, nil
	}
	return json.Marshal(e)
}

// Holds reports whether a part has an echo, and is still read as it was then.
func (e *Echoes) Holds(path, read string) bool { return e.Parts[path].Read == e.hash(read) }

// Wrote reports whether a part has an echo of this value.
func (e *Echoes) Wrote(path, value string) bool { return e.Parts[path].Written == e.hash(value) }

func (e *Echoes) hash(value string) string {
	mac := hmac.New(sha256.New, []byte(e.Salt))
	mac.Write([]byte(value))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Add notes an echo.
func (e *Echoes) Add(path, read, written string) {
	if len(e.Parts) == 0 {
		e.Salt = rand.Text()
		e.Parts = map[string]Echo{}
	}
	e.Parts[path] = Echo{Written: e.hash(written), Read: e.hash(read)}
}

// Keep drops the echoes that no longer hold, and reports whether there were any.
func (e *Echoes) Keep(holds func(path string) bool) (dropped bool) {
	count := len(e.Parts)
	maps.DeleteFunc(e.Parts, func(path string, _ Echo) bool { return !holds(path) })
	return len(e.Parts) < count
}
