package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"time"

	"fleet.vms/internal/fault"
)

// checkEvery spares the server a request for each of a run's heartbeats. Prepare and Write always ask.
const checkEvery = 20 * time.Second

var (
	// ErrNoRecordsOverHTTP is the ErrNoRecords that no setting or privilege mends.
	ErrNoRecordsOverHTTP = fmt.Errorf("%w: the http backend stores the state alone", ErrNoRecords)
	// errOvertaken is the ErrLost that another try would not end.
	errOvertaken = fmt.Errorf("%w", ErrLost)
)

// web is a state behind OpenTofu's http backend.
type web struct {
	update, lock, unlock endpoint
	client               *httpClient
	secrets              []string
	localDir             string
	warn                 func(*fault.Fault)
}

// String gives only a digest of the query, which may name the state or hold a token.
func (w *web) String() string {
	if w.update.url.RawQuery == "" {
		return w.update.String()
	}
	sum := sha256.Sum256([]byte(w.update.url.RawQuery))
	return fmt.Sprintf("%s (query %x)", w.update, sum[:4])
}

func (w *web) Secrets() []string { return slices.Clone(w.secrets) }

func (w *web) Hosts() []string { return []string{w.update.url.Hostname()} }

func (w *web) Try(ctx context.Context, access Access) (Store, error) {
	s := &httpStore{web: w}
	if access.NoLock {
		return s, nil
	}
	if err := s.takeLock(ctx, access); err != nil {
		return nil, err
	}
	s.checked = time.Now()
	return s, nil
}

// httpStore has no conditional write to rely on. Before each write it makes sure of the lock and reads
// the state again, which leaves another writer only the moment between two requests.
type httpStore struct {
	*web
	claim   *claim // nil if no lock is held
	stored  []byte // what was last read or written
	checked time.Time

	lost      bool // the run has been told to regain the lock
	displaced bool // the server has named another as the holder
}

func (s *httpStore) Read(ctx context.Context) ([]byte, error) {
	var data []byte
	err := s.client.retry(ctx, func() (err error) {
		data, err = s.get(ctx)
		return err
	})
	if err == nil {
		s.stored = data
	}
	return data, err
}

func (s *httpStore) get(ctx context.Context) ([]byte, error) {
	from := s.update
	from.method = http.MethodGet
	a, err := s.client.send(ctx, from, nil)
	switch {
	case err != nil:
		return nil, err
	case a.status == http.StatusOK && len(a.body) > 0:
		return a.body, nil
	case a.status == http.StatusOK, a.status == http.StatusNoContent, a.status == http.StatusNotFound:
		return nil, nil
	}
	return nil, from.refused(a)
}

func (s *httpStore) Write(ctx context.Context, data []byte) error {
	if len(data) > MaxSize {
		return tooLarge("The new state", int64(len(data)))
	}
	err := s.call(ctx, func() error {
		if _, err := s.confirmLock(ctx); err != nil {
			return err
		}
		found, err := s.get(ctx)
		if err != nil {
			return err
		}
		if sameJSON(found, s.stored) {
			return s.post(ctx, data)
		}
		if sameJSON(found, data) {
			return nil // An earlier try arrived, and a forge refuses to store one serial twice.
		}
		return s.changed()
	})
	if err == nil {
		s.stored = data
	}
	return err
}

func (s *httpStore) post(ctx context.Context, data []byte) error {
	to := s.update
	if s.lock.url != nil {
		withID := *to.url
		query := withID.Query()
		query.Set("ID", s.claim.ID)
		withID.RawQuery = query.Encode()
		to.url = &withID
	}
	a, err := s.client.send(ctx, to, data)
	switch {
	case err != nil:
		return err
	case a.status == http.StatusOK, a.status == http.StatusCreated, a.status == http.StatusNoContent:
		return nil
	}
	// Servers have no one status for a lock that is not ours.
	if _, err := s.confirmLock(ctx); err != nil {
		return err
	}
	return to.refused(a)
}

// sameJSON allows for a server that stores a state's values rather than its text.
func sameJSON(a, b []byte) bool {
	decode := func(data []byte, into *any) bool {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		return decoder.Decode(into) == nil
	}
	var valueA, valueB any
	return bytes.Equal(a, b) || (decode(a, &valueA) && decode(b, &valueB) && reflect.DeepEqual(valueA, valueB))
}

func (s *httpStore) changed() error {
	return fmt.Errorf("%w: another program wrote %s", errOvertaken, s.web)
}

// Prepare compares the state too, if the server gives no proof that nobody else could write it.
func (s *httpStore) Prepare(ctx context.Context) error {
	return s.call(ctx, func() error {
		unbroken, err := s.confirmLock(ctx)
		if err != nil || unbroken {
			return err
		}
		found, err := s.get(ctx)
		if err == nil && !sameJSON(found, s.stored) {
			return s.changed()
		}
		return err
	})
}

func (s *httpStore) Check(ctx context.Context) error {
	if s.claim != nil && !s.lost && time.Since(s.checked) < checkEvery {
		return nil
	}
	return s.Prepare(ctx)
}

// call is for the requests that need the lock.
func (s *httpStore) call(ctx context.Context, try func() error) error {
	if s.claim == nil || s.lost {
		return ErrLost
	}
	err := s.client.retry(ctx, try)
	s.checked, s.lost = time.Now(), errors.Is(err, ErrLost)
	return err
}

func (s *httpStore) Close(ctx context.Context) {
	if s.claim != nil {
		s.releaseLock(ctx)
	}
	s.claim = nil
	s.client.client.CloseIdleConnections()
}

func (*httpStore) Names(context.Context) ([]string, error)        { return nil, nil }
func (*httpStore) Load(context.Context, string) ([][]byte, error) { return nil, nil }
func (*httpStore) Append(context.Context, string, []byte) error   { return ErrNoRecordsOverHTTP }
func (*httpStore) Put(context.Context, string, []byte) error      { return ErrNoRecordsOverHTTP }
func (*httpStore) Describe(name string) string                    { return name }
