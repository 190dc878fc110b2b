package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

const (
	s3Lock     = testkit.S3Key + ".tflock"
	shortLease = 3 * time.Second
)

// s3Place is a location in a bucket, with what it has warned of.
type s3Place struct {
	store.Location
	mu       sync.Mutex
	warnings []string
}

func (p *s3Place) warned() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.warnings, "; ")
}

// s3Backend lays pairs of a name and a text over the bucket's arguments. "" takes one out.
func s3Backend(t *testing.T, b *testkit.Bucket, more ...string) store.Backend {
	arguments := b.Arguments()
	for pair := range slices.Chunk(more, 2) {
		arguments[pair[0]] = cty.StringVal(pair[1])
		if pair[1] == "" {
			delete(arguments, pair[0])
		}
	}
	return store.Backend{Type: "s3", Arguments: arguments, Dir: t.TempDir()}
}

func inBucket(t *testing.T, b *testkit.Bucket, more ...string) *s3Place {
	t.Helper()
	p := &s3Place{}
	backend := s3Backend(t, b, append([]string{"max_retries", "1"}, more...)...)
	backend.Warn = func(f *fault.Fault) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.warnings = append(p.warnings, f.Summary)
	}
	var err error
	p.Location, err = store.Locate(backend)
	must(t, err)
	return p
}

func (p *s3Place) short() *s3Place {
	store.WithLease(p.Location, shortLease)
	return p
}

// bucketBackend is for the tests that all stores share.
func bucketBackend(t *testing.T) backend {
	b := testkit.MinIO(t)
	return backend{
		Location:  inBucket(t, b).short(),
		overwrite: func(data string) { b.Put(testkit.S3Key, data) },
		cut: func() {
			b.Put(s3Lock, `{"ID":"1","Info":"fleet-vms","LeaseMillis":0}`)
			time.Sleep(shortLease / 5) // No run would take it over sooner.
		},
		created: b.Keys,
	}
}

// newBucket gets one before the test pauses, so that all share one server.
func newBucket(t *testing.T) *testkit.Bucket {
	b := testkit.MinIO(t)
	t.Parallel()
	return b
}

// sideDoor returns another endpoint of the bucket, which CutOff and Intercept do not touch.
func sideDoor(t *testing.T, b *testkit.Bucket) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { b.Forward(w, r) }))
	t.Cleanup(server.Close)
	return server.URL
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func wantHeld(t *testing.T, at store.Location, who string) store.HeldError {
	t.Helper()
	_, err := at.Try(t.Context(), store.Access{})
	held, ok := errors.AsType[*store.HeldError](err)
	if !ok || !strings.HasPrefix(held.Who, who) {
		t.Fatalf("got %v, want the lock held by %s", err, who)
	}
	return *held
}

func entriesOf(t *testing.T, at store.Location, name string) string {
	t.Helper()
	s, _ := open(t, at, store.Access{NoLock: true})
	entries, err := s.Load(t.Context(), name)
	must(t, err)
	return fmt.Sprintf("%s", entries)
}

// shiftDate stands for a server, or a proxy before it, whose clock is wrong.
func shiftDate(b *testkit.Bucket, by time.Duration) {
	b.Intercept(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		b.Forward(answer, r)
		for name, values := range answer.Header() {
			w.Header()[name] = values
		}
		w.Header().Set("Date", time.Now().Add(by).UTC().Format(http.TimeFormat))
		w.WriteHeader(answer.Code)
		_, _ = io.Copy(w, answer.Body)
	})
}

func TestS3LockIsRenewedAndKeptWhateverTheServersClockSays(t *testing.T) {
	b := newBucket(t)
	holder, _ := open(t, inBucket(t, b, "endpoint", sideDoor(t, b)).short(), store.Access{Who: "alice"})
	shiftDate(b, time.Hour)
	_, err := store.Open(t.Context(), inBucket(t, b), store.Access{}, shortLease+time.Second, func(string) {})
	if held, ok := errors.AsType[*store.HeldError](err); !ok || held.Outlives {
		t.Fatalf("got %v", err)
	}
	must(t, holder.Write(t.Context(), []byte("{}")))
}

func TestS3LockOfAHolderThatIsCutOffIsTakenOver(t *testing.T) {
	for name, tc := range map[string]struct {
		shift, least time.Duration
	}{
		"the server's clock is right":  {0, shortLease - shortLease/12},
		"the server's clock is behind": {-time.Hour, shortLease},
		"the server's clock is ahead":  {time.Hour, shortLease / 5},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBucket(t)
			var cut atomic.Bool
			link := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if cut.Load() {
					panic(http.ErrAbortHandler)
				}
				b.Forward(w, r)
			}))
			t.Cleanup(link.Close)
			ctx := t.Context()
			old, _ := open(t, inBucket(t, b, "endpoint", link.URL).short(), store.Access{Who: "alice"})
			must(t, old.Write(ctx, []byte(`"alice"`)))
			shiftDate(b, tc.shift)
			start := time.Now()
			cut.Store(true)

			at := inBucket(t, b)
			next, err := store.Open(ctx, at, store.Access{Who: "bob"}, time.Minute, func(string) {})
			must(t, err)
			if took := time.Since(start); took < tc.least-shortLease/12 || at.warned() != "A lock was taken over" {
				t.Errorf("it took %s, and warned %q", took, at.warned())
			}
			wantErr(t, old.Check(ctx), store.ErrLost)

			cut.Store(false)
			wantErr(t, old.Write(ctx, []byte(`"late"`)), store.ErrLost)
			wantErr(t, old.Append(ctx, "journal", []byte("late")), store.ErrLost)
			if _, held := errors.AsType[*store.HeldError](old.(store.Leased).Regain(ctx)); !held {
				t.Error("the old holder got the lock back")
			}
			_, err = next.Read(ctx)
			must(t, err, next.Write(ctx, []byte(`"bob"`)))
			next.Close(ctx)

			// MinIO would let a conditional write bring the lock back now.
			wantErr(t, old.Check(ctx), store.ErrLost)
			if keys := b.Keys(); len(keys) != 1 || b.Get(testkit.S3Key) != `"bob"` {
				t.Errorf("the bucket has %q, and the state is %s", keys, b.Get(testkit.S3Key))
			}
		})
	}
}

func TestS3LockThatIsLongDeadNeedsNoLockTimeout(t *testing.T) {
	b := newBucket(t)
	b.Put(s3Lock, `{"ID":"1","Info":"fleet-vms","Who":"alice","LeaseMillis":3000}`)
	shiftDate(b, time.Minute)
	s, err := store.Open(t.Context(), inBucket(t, b), store.Access{}, 0, nil)
	must(t, err)
	s.Close(t.Context())
}

func TestS3LockGoesToOneOfManyWaiters(t *testing.T) {
	b := newBucket(t)
	b.Put(s3Lock, `{"ID":"1","Info":"fleet-vms","Who":"alice","LeaseMillis":200}`)
	var inside, turns atomic.Int32
	var waiters sync.WaitGroup
	for range 6 {
		at := inBucket(t, b)
		waiters.Go(func() {
			s, err := store.Open(t.Context(), at, store.Access{}, time.Minute, func(string) {})
			if err != nil {
				t.Error(err)
				return
			}
			defer s.Close(t.Context())
			defer inside.Add(-1)
			if inside.Add(1) == 1 {
				turns.Add(1)
			}
			time.Sleep(50 * time.Millisecond)
		})
	}
	waiters.Wait()
	if turns.Load() != 6 {
		t.Errorf("only %d had the lock to themselves", turns.Load())
	}
}

func TestS3LockOfAnotherProgramIsFreedOnlyByItsID(t *testing.T) {
	b := newBucket(t)
	shiftDate(b, 24*time.Hour)
	at := inBucket(t, b)
	unlocker := at.Location.(store.Unlocker)
	for who, lock := range map[string]string{
		"bob@desk (tofu)": `{"ID":"4f1","Operation":"OperationTypeApply","Who":"bob@desk","Created":"2020-01-01T00:00:00Z"}`,
		"another client":  "not JSON",
	} {
		b.Put(s3Lock, lock)
		held := wantHeld(t, at, who)
		if err := unlocker.Unlock(t.Context(), "other"); !held.Outlives || err == nil || b.Get(s3Lock) != lock {
			t.Fatalf("got %+v, %v", held, err)
		}
		must(t, unlocker.Unlock(t.Context(), held.ID))
		wantErr(t, unlocker.Unlock(t.Context(), held.ID), store.ErrNotLocked)
	}
}

func TestS3LockIsKeptThroughAnOutageAndLeftToItsNextHolder(t *testing.T) {
	b := newBucket(t)
	ctx := t.Context()
	s, _ := open(t, inBucket(t, b), store.Access{Who: "alice"})
	b.CutOff()
	wantErr(t, s.Write(ctx, []byte("1")), store.ErrLost)
	b.Intercept(nil)
	wantHeld(t, inBucket(t, b), "alice")
	must(t, s.(store.Leased).Regain(ctx), s.Write(ctx, []byte("1")))

	b.Put(s3Lock, `{"ID":"4f1","Who":"bob"}`)
	s.Close(ctx)
	wantHeld(t, inBucket(t, b), "bob")
}

func TestS3WritesWhoseAnswersAreLostAreRecognized(t *testing.T) {
	b := newBucket(t)
	var puts atomic.Int32
	b.Intercept(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && puts.Add(1)%2 == 1 {
			b.Forward(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		b.Forward(w, r)
	})
	at := inBucket(t, b, "max_retries", "3")
	s, _ := open(t, at, store.Access{})
	must(t, s.Append(t.Context(), "journal", []byte("1")), s.Write(t.Context(), []byte("1")), s.Write(t.Context(), []byte("2")))
	s.Close(t.Context())
	if got := entriesOf(t, at, "journal"); got != "[1]" || b.Get(s3Lock) != "" {
		t.Errorf("the journal is %s, and the lock %q", got, b.Get(s3Lock))
	}
}

func TestS3StateIsNotOverwrittenInTheLastInstantNorBroughtBack(t *testing.T) {
	b := newBucket(t)
	s, _ := open(t, inBucket(t, b), store.Access{})
	must(t, s.Write(t.Context(), []byte(`"ours"`)))
	b.Intercept(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			b.Put(testkit.S3Key, `"them"`)
		}
		b.Forward(w, r)
	})
	wantErr(t, s.Write(t.Context(), []byte(`"later"`)), store.ErrLost)
	b.Intercept(nil)
	if data, err := s.Read(t.Context()); string(data) != `"them"` {
		t.Fatalf("got %s, %v", data, err)
	}
	b.Remove(testkit.S3Key)
	wantErr(t, s.Write(t.Context(), []byte(`"later"`)), store.ErrLost)
}

func TestS3ServersThatDoNotHonourConditions(t *testing.T) {
	refuse := func(status int, headers ...string) func(*testkit.Bucket, http.ResponseWriter, *http.Request) {
		return func(b *testkit.Bucket, w http.ResponseWriter, r *http.Request) {
			if slices.ContainsFunc(headers, func(name string) bool { return r.Header.Get(name) != "" }) {
				w.WriteHeader(status)
				return
			}
			b.Forward(w, r)
		}
	}
	ignore := func(headers ...string) func(*testkit.Bucket, http.ResponseWriter, *http.Request) {
		return func(b *testkit.Bucket, w http.ResponseWriter, r *http.Request) { b.Forward(w, r, headers...) }
	}
	for name, serve := range map[string]func(*testkit.Bucket, http.ResponseWriter, *http.Request){
		"ignores both":       ignore("If-Match", "If-None-Match"),
		"ignores If-Match":   ignore("If-Match"),
		"implements neither": refuse(http.StatusNotImplemented, "If-Match", "If-None-Match"),
		"matches no ETag":    refuse(http.StatusPreconditionFailed, "If-Match"),
	} {
		t.Run(name, func(t *testing.T) {
			b := newBucket(t)
			b.Intercept(func(w http.ResponseWriter, r *http.Request) { serve(b, w, r) })
			ctx, at := t.Context(), inBucket(t, b)
			s, _ := open(t, at, store.Access{Who: "alice"})
			must(t, s.Prepare(ctx), s.Write(ctx, []byte("1")), s.Write(ctx, []byte("2")), s.Prepare(ctx))
			if at.warned() != "The state's lock is not reliable" {
				t.Errorf("warned %q", at.warned())
			}
			wantHeld(t, inBucket(t, b), "alice")
			b.Put(testkit.S3Key, "3")
			wantErr(t, s.Write(ctx, []byte("4")), store.ErrLost)

			b.Put(s3Lock, `{"ID":"4f1","Who":"tofu, which such a server lets in"}`)
			_, err := s.Read(ctx)
			must(t, err)
			time.Sleep(time.Second)
			wantErr(t, s.Prepare(ctx), store.ErrLost)
		})
	}
}

// Ceph 16 does so.
func TestS3ServerThatMatchesOnlyABareETagKeepsItsConditions(t *testing.T) {
	b := newBucket(t)
	var intrude atomic.Bool
	b.Intercept(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("If-Match"), `"`) {
			w.WriteHeader(http.StatusPreconditionFailed)
			return
		}
		if r.Method == http.MethodPut && intrude.Load() {
			b.Put(testkit.S3Key, `"them"`)
		}
		b.Forward(w, r)
	})
	ctx, at := t.Context(), inBucket(t, b)
	s, _ := open(t, at, store.Access{})
	must(t, s.Prepare(ctx), s.Write(ctx, []byte("1")), s.Write(ctx, []byte("2")))
	intrude.Store(true)
	wantErr(t, s.Write(ctx, []byte("3")), store.ErrLost)
	if at.warned() != "" || b.Get(testkit.S3Key) != `"them"` {
		t.Errorf("warned %q, and the state is %s", at.warned(), b.Get(testkit.S3Key))
	}
}

func TestS3EndpointThatKnowsNothingIsNoEmptyState(t *testing.T) {
	b := newBucket(t)
	b.Intercept(http.NotFound)
	_, err := inBucket(t, b).Try(t.Context(), store.Access{})
	wantErr(t, err, store.ErrPermanent)
	s, _ := open(t, inBucket(t, b), store.Access{NoLock: true})
	_, err = s.Names(t.Context())
	wantErr(t, err, store.ErrPermanent)
}

func TestS3WithoutUseLockfile(t *testing.T) {
	b := newBucket(t)
	at := inBucket(t, b, "use_lockfile", "")
	s, _ := open(t, at, store.Access{Who: "alice"})
	wantHeld(t, inBucket(t, b, "use_lockfile", ""), "alice")
	b.Put(testkit.S3Key, `"by tofu, while we planned"`)
	wantErr(t, s.Prepare(t.Context()), store.ErrLost)
	if at.warned() != "The state's lock does not keep tofu out" {
		t.Errorf("warned %q", at.warned())
	}
}

// allowed returns the arguments that assume a role with these rights, on the objects that match a pattern.
func allowed(b *testkit.Bucket, list bool, pattern string, actions ...string) []string {
	statements := fmt.Sprintf(`{"Effect":"Allow","Action":["s3:%s"],"Resource":["arn:aws:s3:::%s/%s"]}`,
		strings.Join(actions, `","s3:`), b.Name, pattern)
	if list {
		statements += fmt.Sprintf(`,{"Effect":"Allow","Action":["s3:ListBucket"],"Resource":["arn:aws:s3:::%s"]}`, b.Name)
	}
	policy := `{"Version":"2012-10-17","Statement":[` + statements + `]}`
	return []string{
		"sts_endpoint", b.Endpoint,
		"assume_role", fmt.Sprintf(`{role_arn = "arn:aws:iam::123456789012:role/state", policy = %q, duration = "20m"}`, policy),
	}
}

func TestS3KeysWithFewRights(t *testing.T) {
	t.Run("the state alone", func(t *testing.T) {
		b := newBucket(t)
		rights := allowed(b, false, testkit.S3Key, "GetObject", "PutObject")
		b.Put(testkit.S3Key, "1")
		_, err := inBucket(t, b, rights...).Try(t.Context(), store.Access{})
		wantErr(t, err, store.ErrPermanent)

		at := inBucket(t, b, append(rights, "use_lockfile", "")...)
		s, _ := open(t, at, store.Access{})
		must(t, s.Prepare(t.Context()))
		if at.warned() != "The state is not locked" || b.Get(testkit.S3Key) != "1" {
			t.Errorf("warned %q, and the state is %q", at.warned(), b.Get(testkit.S3Key))
		}
		must(t, s.Write(t.Context(), []byte("2")))
		wantErr(t, s.Append(t.Context(), "journal", []byte("1")), store.ErrNoRecords)
	})
	t.Run("read-only", func(t *testing.T) {
		b := newBucket(t)
		s, _ := open(t, inBucket(t, b, append(allowed(b, true, "*", "GetObject"), "use_lockfile", "")...), store.Access{})
		wantErr(t, s.Prepare(t.Context()), store.ErrPermanent)
	})
	t.Run("no deleting", func(t *testing.T) {
		b := newBucket(t)
		ctx := t.Context()
		at := inBucket(t, b, append(allowed(b, true, "*", "GetObject", "PutObject"), "use_lockfile", "")...)
		for range 2 {
			s, _ := open(t, at, store.Access{})
			must(t, s.Append(ctx, "a", []byte("1")), s.Put(ctx, "a", nil), s.Put(ctx, "b", []byte("1")), s.Put(ctx, "b", []byte("2")))
			s.Close(ctx)
		}
		if a, b := entriesOf(t, at, "a"), entriesOf(t, at, "b"); a != "[]" || b != "[2]" || at.warned() != "" {
			t.Errorf("got %s and %s, and warned %q", a, b, at.warned())
		}
	})
}

func TestS3RecordIsWholeWhereverItsRewriteStops(t *testing.T) {
	b := newBucket(t)
	ctx, reader := t.Context(), inBucket(t, b, "endpoint", sideDoor(t, b))
	s, _ := open(t, inBucket(t, b), store.Access{})
	for want, entry := range map[string][]byte{"[new]": []byte("new"), "[]": nil} {
		b.Intercept(nil)
		must(t, s.Put(ctx, "journal", []byte("1")), s.Append(ctx, "journal", []byte("2")), s.Append(ctx, "journal", []byte("3")))
		stale, _ := open(t, reader, store.Access{NoLock: true})
		_, err := stale.Names(ctx)
		must(t, err)
		b.Intercept(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost { // Only one of the old objects goes.
				b.Remove(b.Keys()[1])
				panic(http.ErrAbortHandler)
			}
			b.Forward(w, r)
		})
		wantErr(t, s.Put(ctx, "journal", entry), store.ErrLost)
		entries, err := stale.Load(ctx, "journal")
		if got := entriesOf(t, reader, "journal"); got != want || fmt.Sprintf("%s", entries) != want {
			t.Errorf("got %s, and after an earlier list %s (%v), want %s", got, entries, err, want)
		}
	}
	b.Intercept(nil)
	must(t, s.Put(ctx, "journal", nil))
	if keys := b.Keys(); !slices.Equal(keys, []string{s3Lock}) {
		t.Errorf("%q are left", keys)
	}
}

func TestS3ObjectsAreWrittenAsTheArgumentsSay(t *testing.T) {
	const customerKey = "MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE="
	for header, more := range map[string][]string{
		"X-Amz-Server-Side-Encryption: AES256":                             {"encrypt", "true"},
		"X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id: " + testkit.S3KMSKey: {"encrypt", "true", "kms_key_id", testkit.S3KMSKey},
		"X-Amz-Server-Side-Encryption-Customer-Key: " + customerKey:        {"encrypt", "true", "sse_customer_key", customerKey},
		"X-Amz-Acl: private":   {"acl", "private"},
		"X-Amz-Tagging: a=b+c": {"state_tags", `{a = "b c"}`, "lock_tags", `{"a": "b c"}`},
	} {
		t.Run(more[len(more)-2], func(t *testing.T) {
			b := newBucket(t)
			b.Intercept(func(w http.ResponseWriter, r *http.Request) {
				var headers bytes.Buffer
				_ = r.Header.Write(&headers)
				if r.Method == http.MethodPut && !strings.Contains(headers.String(), header) {
					t.Errorf("%s has\n%s", r.URL, &headers)
				}
				b.Forward(w, r)
			})
			ctx, at := t.Context(), inBucket(t, b, more...)
			s, _ := open(t, at, store.Access{})
			must(t, s.Prepare(ctx), s.Write(ctx, []byte("1")), s.Write(ctx, []byte("2")), s.Append(ctx, "a", []byte("3")))
			s.Close(ctx)
			if _, got := open(t, at, store.Access{}); got != "2" || entriesOf(t, at, "a") != "[3]" || at.warned() != "" {
				t.Errorf("got %q, and warned %q", got, at.warned())
			}
		})
	}
}
