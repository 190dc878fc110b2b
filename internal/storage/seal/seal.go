// Package seal encrypts and decrypts as OpenTofu's state encryption does, with
// the pbkdf2 key provider and the aes_gcm and unencrypted methods. It does not
// know what it seals. No key leaves memory, and no fault quotes TF_ENCRYPTION.
package seal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"fleet.vms/internal/fault"
)

// envelopeVersion is the only version of OpenTofu's envelope.
const envelopeVersion = "v0"

var (
	// ErrNoMethod is the cause of a fault that says nothing of the data: the settings have no method to try on it.
	ErrNoMethod = errors.New("no method for this envelope")
	// ErrWrongKey is the cause of a fault that may lie in the passphrase or in the data.
	ErrWrongKey = errors.New("the key does not open this envelope")
)

// Seal holds a chain of methods: the first seals, and each in turn may open.
// It is safe for concurrent use. The zero Seal encrypts nothing.
type Seal struct {
	chain   []*method // nil stands for the unencrypted method
	secrets []string

	mu      sync.Mutex
	keys    map[keyID]*derived // every key that was derived
	early   *HeadStart         // nil once its key is among them
	sealing *key               // nil until we seal, or open what the first method could have sealed
}

// method is aes_gcm with its pbkdf2 key provider.
type method struct {
	metaKey    string // names the key's parameters in an envelope
	passphrase string
	cost       cost
	saltLength int
	aad        []byte
}

// Label is what an envelope says in clear about the state inside. Other payloads have none.
type Label struct {
	Serial  uint64 `json:"serial,omitempty"`
	Lineage string `json:"lineage,omitempty"`
}

// Opened is a payload and how it was sealed.
type Opened struct {
	Plain []byte
	Label
	Fallback bool // the first method could not open it
	Current  bool // sealing it again would use the same key
}

type envelope struct {
	Label
	Meta    map[string][]byte `json:"meta"`
	Data    []byte            `json:"encrypted_data"`
	Version string            `json:"encryption_version"`
}

// Secrets returns the texts that must never be shown.
func (s *Seal) Secrets() []string { return slices.Clone(s.secrets) }

// Encrypts reports whether what is sealed is encrypted.
func (s *Seal) Encrypts() bool { return len(s.chain) > 0 && s.chain[0] != nil }

// Seal returns plain in an envelope on one line, or as it is if the first method encrypts nothing.
func (s *Seal) Seal(plain []byte, label Label) ([]byte, error) {
	if !s.Encrypts() {
		return plain, nil
	}
	m := s.chain[0]
	k, err := s.sealingKey(m)
	if err != nil {
		return nil, fmt.Errorf("deriving the state's key: %w", err)
	}
	data := k.aead.Seal(nil, nil, plain, m.aad) //nolint:gosec // This AEAD draws its own random nonce.
	meta := map[string][]byte{m.metaKey: k.meta}
	return json.Marshal(envelope{Label: label, Meta: meta, Data: data, Version: envelopeVersion})
}

// Open returns what is inside data. what names it in a fault, as in "The state".
func (s *Seal) Open(data []byte, what string) (Opened, error) {
	e, err := parseEnvelope(data)
	switch {
	case err != nil:
		return Opened{}, damaged(what, err)
	case e == nil:
		return s.openPlain(data, what)
	case !slices.ContainsFunc(s.chain, func(m *method) bool { return m != nil }):
		return Opened{}, noKey(what)
	}
	tried := false
	for i, m := range s.chain {
		if m == nil || e.Meta[m.metaKey] == nil {
			continue
		}
		k, err := s.storedKey(m, e.Meta[m.metaKey])
		if err != nil {
			return Opened{}, damaged(what, err)
		}
		tried = true
		if plain, err := k.aead.Open(nil, nil, e.Data, m.aad); err == nil {
			return Opened{Plain: plain, Label: e.Label, Fallback: i > 0, Current: i == 0 && s.adopt(m, k)}, nil
		}
	}
	if !tried {
		return Opened{}, otherProvider(what, e)
	}
	return Opened{}, wrongKey(what, e)
}

func (s *Seal) openPlain(data []byte, what string) (Opened, error) {
	if len(s.chain) > 0 && !slices.Contains(s.chain, nil) {
		return Opened{}, fault.New(fault.State, "Not encrypted",
			"%s is in clear text, and the encryption settings accept only encrypted data.", what).
			Then(`If you expect that, turn enforced off, give a method "unencrypted" as the fallback, ` +
				`and run fleet-vms state rekey.`)
	}
	return Opened{Plain: data, Fallback: s.Encrypts(), Current: !s.Encrypts()}, nil
}

// parseEnvelope returns nil for JSON that is no envelope.
func parseEnvelope(data []byte) (*envelope, error) {
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	var e envelope
	err := json.Unmarshal(data, &e)
	var syntax *json.SyntaxError
	switch {
	case errors.As(err, &syntax):
		return nil, fmt.Errorf("it stops being JSON at byte %d of %d", syntax.Offset, len(data))
	case e.Version == "":
		return nil, nil
	case e.Version != envelopeVersion:
		return nil, fmt.Errorf("its envelope has version %.20q, and only %s is supported", e.Version, envelopeVersion)
	case err != nil:
		return nil, errors.New("its envelope is malformed")
	}
	return &e, nil
}

func damaged(what string, err error) error {
	return fault.New(fault.State, "Unreadable data", "%s can't be opened: %w.", what, err).
		Then("Nothing was changed. fleet-vms state history lists the versions that can be restored.")
}

func noKey(what string) error {
	if environment() == "" {
		return notSet(what + " is encrypted, and the configuration alone gives no key.")
	}
	f := fault.New(fault.State, "No method decrypts",
		"%s is encrypted, and the encryption settings name no aes_gcm method for the state.", what)
	f.Cause = ErrNoMethod
	return f.Then("Name the method that sealed it in the state block of %s, or in its fallback.", Variable)
}

// sealers returns the names of the key providers that sealed e, for a message.
func (e *envelope) sealers() string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(e.Meta)) {
		names = append(names, strconv.Quote(name))
	}
	return fmt.Sprintf("%.200s", strings.Join(names, ", "))
}

func wrongKey(what string, e *envelope) error {
	f := fault.New(fault.State, "Wrong passphrase",
		"%s can't be decrypted: the passphrase is not the one that sealed it, or the data is damaged.", what)
	f.Cause = ErrWrongKey
	return f.Then("Check the passphrase of %s in %s. To change it, leave the old one under that name as the fallback, "+
		"give the new one another name, and run fleet-vms state rekey.", e.sealers(), Variable)
}

func otherProvider(what string, e *envelope) error {
	f := fault.New(fault.State, "Sealed by another key provider",
		"%s was sealed by [%s], which no method of the state block uses.", what, e.sealers())
	f.Cause = ErrNoMethod
	return f.Then("Give the key provider that name again in %s, or set its encrypted_metadata_alias to it.", Variable)
}
