package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
)

const (
	// MaxIterations is the most that stored data may ask for, unless the settings themselves ask for more.
	MaxIterations = 10_000_000
	minIterations = 200_000
	minPassphrase = 16
	maxSaltLength = 1024
)

var hashes = map[string]func() hash.Hash{"sha256": sha256.New, "sha512": sha512.New}

// cost is the parameters of a derivation, but for the salt.
type cost struct {
	Iterations int    `json:"iterations"`
	Hash       string `json:"hash_function"`
	KeyLength  int    `json:"key_length"`
}

// parameters is what an envelope stores of a key.
type parameters struct {
	Salt []byte `json:"salt"`
	cost
}

type keyID struct {
	passphrase, salt string
	cost
}

type key struct {
	parameters
	meta []byte // the parameters as JSON
	*derived
}

// derived is what one derivation gives.
type derived struct {
	aead   cipher.AEAD
	pepper []byte
}

func (p parameters) check(saltLength, maxIterations int) error {
	switch {
	case p.Iterations > maxIterations:
		return fmt.Errorf("it asks for %d iterations to derive its key, and the limit is %d",
			p.Iterations, maxIterations)
	case p.Iterations < 1:
		return errors.New("iterations must be positive")
	case hashes[p.Hash] == nil:
		return errors.New("hash_function must be sha256 or sha512")
	case p.KeyLength != 16 && p.KeyLength != 24 && p.KeyLength != 32:
		return errors.New("key_length must be 16, 24 or 32")
	case saltLength < 1 || saltLength > maxSaltLength:
		return fmt.Errorf("the salt must have from 1 to %d bytes", maxSaltLength)
	}
	return nil
}

// Derivations returns how many keys were derived so far. Each takes a good part of a second.
func (s *Seal) Derivations() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.early != nil {
		return len(s.keys) + 1
	}
	return len(s.keys)
}

// Renew makes a key with a new salt for all that is sealed from now on.
func (s *Seal) Renew() error {
	if !s.Encrypts() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.renew(s.chain[0])
}

func (s *Seal) renew(m *method) (err error) {
	salt := make([]byte, m.saltLength)
	_, _ = rand.Read(salt) // It never fails.
	s.sealing, err = s.derive(m, parameters{salt, m.cost})
	return err
}

func (s *Seal) sealingKey(m *method) (*key, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealing != nil {
		return s.sealing, nil
	}
	err := s.renew(m)
	return s.sealing, err
}

// adopt keeps the first key that opened something for sealing too, if it is as
// strong as the settings ask, so that a run derives one key. Every seal has a
// new nonce. It reports whether k is the sealing key.
func (s *Seal) adopt(m *method, k *key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealing == nil && k.cost == m.cost && len(k.Salt) == m.saltLength {
		s.sealing = k
	}
	return s.sealing != nil && s.sealing.aead == k.aead
}

func (s *Seal) storedKey(m *method, meta []byte) (*key, error) {
	var p parameters
	if json.Unmarshal(meta, &p) != nil {
		return nil, errors.New("the parameters of its key are malformed")
	}
	if err := p.check(len(p.Salt), max(MaxIterations, m.cost.Iterations)); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.derive(m, p)
}

// derive is called with mu held, so that callers who want one key wait for one derivation.
func (s *Seal) derive(m *method, p parameters) (*key, error) {
	meta, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	id := keyID{m.passphrase, string(p.Salt), p.cost}
	if s.keys[id] == nil {
		fresh, err := s.compute(id, p)
		if err != nil {
			return nil, err
		}
		s.keys[id] = fresh
	}
	return &key{parameters: p, meta: meta, derived: s.keys[id]}, nil
}

// Pepper returns a secret for keyed hashes that lie outside the state, so that none is a cheap way to test a guess
// at what it covers. It lasts as long as the key that seals, and is nil while there is none.
func (s *Seal) Pepper() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealing == nil {
		return nil
	}
	return s.sealing.pepper
}

// stretch derives a key. Its AES-GCM writes a random nonce before the ciphertext, which is OpenTofu's layout.
func stretch(passphrase string, p parameters) (*derived, error) {
	secret, err := pbkdf2.Key(hashes[p.Hash], passphrase, p.Salt, p.Iterations, p.KeyLength)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	pepper, err := hkdf.Key(sha256.New, secret, nil, "fleet.vms pepper", sha256.Size)
	return &derived{aead, pepper}, err
}
