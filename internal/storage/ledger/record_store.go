package ledger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/store"
)

// recordStore lets goroutines take turns at the store, and keeps a record on this
// machine when it can't lie beside the state. It handles sealed bytes alone.
type recordStore struct {
	local    store.Folder // "" if there is no lasting folder
	warn     func(*fault.Fault)
	progress func(string)

	mu      sync.Mutex
	store   store.Store // nil while there is no connection
	lost    bool        // nothing may be written until the state and journal have been read again
	beside  map[string]bool
	locally map[string]bool
	told    bool // that records are kept locally

	shared     store.Shared // the store, if other runs share its lock
	takesTurns bool
	hasTurn    bool
	turnWait   time.Duration      // how long a run that holds no key waits for a turn
	turnUsers  int                // how many calls of inTurn are under way
	keys       map[store.Key]bool // those that we hold
}

func newRecordStore(o Options, s store.Store) *recordStore {
	rs := &recordStore{
		store: s, warn: o.Warn, progress: o.Progress, shared: store.AsShared(s), keys: map[store.Key]bool{},
		takesTurns: !o.ReadOnly, turnWait: max(o.LockTimeout, leastTurnWait),
	}
	if o.LocalDir != "" {
		sum := sha256.Sum256([]byte(o.Location.String()))
		rs.local = store.Folder(filepath.Join(o.LocalDir, "recovery", fmt.Sprintf("%x", sum[:8])))
	}
	return rs
}

// attach gives the record store a new connection, to read from until resume is called.
func (s *recordStore) attach(opened store.Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store, s.lost = opened, true
	s.shared = store.AsShared(opened)
}

// lose is for when the store shows that the lock did not keep others out.
func (s *recordStore) lose() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lost = true
}

func (s *recordStore) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lost = false
}

func (s *recordStore) isLost() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lost
}

func (s *recordStore) close(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store != nil {
		s.store.Close(ctx)
	}
	s.store, s.lost = nil, true
	s.shared, s.hasTurn = nil, false
}

// connected lets use have the store to itself.
func (s *recordStore) connected(use func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store == nil {
		return store.ErrLost
	}
	err := use()
	s.lost = s.lost || errors.Is(err, store.ErrLost)
	return err
}

// locked is like connected, but fails from the loss of the lock until resume.
func (s *recordStore) locked(use func() error) error {
	return s.connected(func() error {
		if s.lost {
			return store.ErrLost
		}
		return use()
	})
}

func (s *recordStore) reading(ctx context.Context, use func() error) error {
	return s.connected(func() error { return s.withTurn(ctx, use) })
}

func (s *recordStore) writing(ctx context.Context, use func() error) error {
	return s.locked(func() error { return s.withTurn(ctx, use) })
}

func (s *recordStore) check(ctx context.Context) error {
	return s.locked(func() error { return s.store.Check(ctx) })
}

func (s *recordStore) prepare(ctx context.Context) error {
	return s.locked(func() error { return s.store.Prepare(ctx) })
}

func (s *recordStore) write(ctx context.Context, data []byte) error {
	return s.writing(ctx, func() error { return s.store.Write(ctx, data) })
}

// read returns the state, and notes which records exist.
func (s *recordStore) read(ctx context.Context) (data []byte, err error) {
	err = s.reading(ctx, func() error {
		if data, err = s.store.Read(ctx); err != nil {
			return err
		}
		s.beside, err = names(ctx, s.store)
		return err
	})
	if err == nil {
		err = s.listLocal(ctx)
	}
	return data, err
}

// relist notes again which records lie beside the state.
func (s *recordStore) relist(ctx context.Context) error {
	return s.reading(ctx, func() error {
		beside, err := names(ctx, s.store)
		if err == nil {
			s.beside = beside
		}
		return err
	})
}

func (s *recordStore) isLocal(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.locally[name]
}

func (s *recordStore) listLocal(ctx context.Context) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.locally = map[string]bool{}
	if s.local != "" {
		s.locally, err = names(ctx, s.local)
	}
	return err
}

func names(ctx context.Context, records store.Records) (map[string]bool, error) {
	list, err := records.Names(ctx)
	set := map[string]bool{}
	for _, name := range list {
		set[name] = true
	}
	return set, unreadable(err)
}

func unreadable(err error) error {
	if f := (*fault.Fault)(nil); err == nil || errors.As(err, &f) {
		return err
	}
	return fault.New(fault.State, "The state's records can't be read", "%w.", err).
		Then("Make them readable for this user: they may hold work that a run left unfinished.")
}

// list returns the records whose names start with prefix, sorted.
func (s *recordStore) list(prefix string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.AppendSeq(slices.Collect(maps.Keys(s.beside)), maps.Keys(s.locally))
	all = slices.DeleteFunc(all, func(name string) bool { return !strings.HasPrefix(name, prefix) })
	slices.Sort(all)
	return slices.Compact(all)
}

// entry is a sealed entry of a record, and where an operator finds it.
type entry struct {
	data  []byte
	where string
}

// load returns the entries of a record: those beside the state, then the local ones.
func (s *recordStore) load(ctx context.Context, name string) (entries []entry, err error) {
	from := func(records store.Records, exists bool) error {
		if !exists {
			return nil
		}
		list, err := records.Load(ctx, name)
		for _, data := range list {
			entries = append(entries, entry{data, records.Describe(name)})
		}
		return unreadable(err)
	}
	err = s.reading(ctx, func() error {
		if err := from(s.store, s.beside[name]); err != nil {
			return err
		}
		return from(s.local, s.locally[name])
	})
	return entries, err
}

// add appends an entry to a record.
func (s *recordStore) add(ctx context.Context, name string, data []byte) error {
	return s.writing(ctx, func() error {
		if s.locally[name] { // Its entries stay in order until put moves them.
			return s.addLocally(ctx, name, data)
		}
		err := s.store.Append(ctx, name, data)
		if s.fallsBack(name, err) {
			return s.addLocally(ctx, name, data)
		}
		s.beside[name] = true
		return err
	})
}

func (s *recordStore) addLocally(ctx context.Context, name string, data []byte) error {
	if err := s.store.Check(ctx); err != nil {
		return err
	}
	s.locally[name] = true
	return s.local.Append(ctx, name, data)
}

// put makes data the only entry of a record or, if it is nil, removes the record.
func (s *recordStore) put(ctx context.Context, name string, data []byte) error {
	return s.writing(ctx, func() (err error) {
		if data != nil || s.beside[name] {
			err = s.store.Put(ctx, name, data)
		}
		if s.fallsBack(name, err) {
			s.locally[name] = true
			return s.local.Put(ctx, name, data)
		}
		if err != nil {
			return err
		}
		s.beside[name] = true
		if data == nil {
			delete(s.beside, name)
		}
		if !s.locally[name] {
			return nil
		}
		delete(s.locally, name)
		return s.local.Put(ctx, name, nil)
	})
}

// fallsBack reports whether err means that a record is to be kept locally, and says so once.
func (s *recordStore) fallsBack(name string, err error) bool {
	if !errors.Is(err, store.ErrNoRecords) || s.local == "" {
		return false
	}
	if !s.told && !strings.HasPrefix(name, refreshedPrefix) {
		s.told = true
		s.warn(fault.New(fault.State, "The journal is kept on this machine",
			"%s It is in %s, with the history, so only this machine can finish the work of a run that dies.",
			describe(err), s.local).
			Then("%s", adviceOnRecords(err)))
	}
	return true
}

func adviceOnRecords(err error) string {
	switch {
	case errors.Is(err, store.ErrNoRecordsOverHTTP):
		return "Keep that folder, and after a run has died, run again from here. The backends pg and s3 share them."
	case errors.Is(err, store.ErrNoRecordsInBucket):
		return "To keep them beside the state, let the keys list, get, put and delete all that starts with its key."
	}
	return "To keep them beside the state, run once as a role that may create tables in the schema, " +
		"and grant this role SELECT, INSERT and DELETE on the new table."
}

// putLocally writes a record on this machine, lock or no lock, and returns its path.
func (s *recordStore) putLocally(ctx context.Context, name string, data []byte) (string, error) {
	if s.local == "" {
		return "", errors.New("there is no lasting folder on this machine")
	}
	if err := s.local.Put(ctx, name, data); err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.locally[name] = true
	return s.local.Describe(name), nil
}

func userAtHost() string {
	name := os.Getenv("USER")
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // The user alone is still a name.
	return name + "@" + host
}
