package seal

import (
	"encoding/json"
	"sync"
)

// HeadStart is a derivation that began before the state could be read, on the
// guess that its salt is still the last run's. A wrong guess costs only time.
type HeadStart struct {
	id  keyID
	key func() (*derived, error)
}

// Guess begins to derive the key that an earlier Hint describes. It returns nil
// unless the hint is sound and TF_ENCRYPTION alone gives a passphrase.
func Guess(hint []byte) *HeadStart {
	var p parameters
	if json.Unmarshal(hint, &p) != nil || p.check(len(p.Salt), MaxIterations) != nil {
		return nil
	}
	s, err := New(nil, nil)
	if err != nil || !s.Encrypts() {
		return nil
	}
	passphrase := s.chain[0].passphrase
	h := &HeadStart{
		id:  keyID{passphrase, string(p.Salt), p.cost},
		key: sync.OnceValues(func() (*derived, error) { return stretch(passphrase, p) }),
	}
	go func() { _, _ = h.key() }() // Whoever needs the key gets the error.
	return h
}

// Join makes the Seal take the key of h, which may be nil, if it comes to need that very key.
func (s *Seal) Join(h *HeadStart) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.early = h
}

// Hint returns the salt and cost of the key that seals, or nil if there is none
// yet. They are no secret: every envelope states them in clear.
func (s *Seal) Hint() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealing == nil {
		return nil
	}
	return s.sealing.meta
}

// compute is called with mu held.
func (s *Seal) compute(id keyID, p parameters) (*derived, error) {
	if early := s.early; early != nil && early.id == id {
		s.early = nil
		return early.key()
	}
	return stretch(id.passphrase, p)
}
