package store

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"fleet.vms/internal/fault"
)

// s3Location is one workspace's state in a bucket.
type s3Location struct {
	bucket   *s3Bucket
	key      string
	lockfile bool  // tofu takes the lock too
	noLock   error // why no lock may be taken, if so
	secrets  []string
	warn     func(*fault.Fault)

	stateTags, lockTags map[string]string

	lease time.Duration
	watch lockWatch
}

func locateS3(b Backend) (Location, error) {
	args, err := readS3Arguments(b)
	if err != nil {
		return nil, err
	}
	at := &s3Location{
		key: args.text("key"), lockfile: args.flag("use_lockfile"), lease: s3Lease,
		stateTags: args.tags("state_tags"), lockTags: args.tags("lock_tags"),
	}
	at.warn = b.Warn
	if at.warn == nil {
		at.warn = func(*fault.Fault) {}
	}
	if b.Workspace != "" && b.Workspace != defaultWorkspace {
		prefix := "env:"
		if args.has("workspace_key_prefix") {
			prefix = args.text("workspace_key_prefix")
		}
		at.key = path.Join(prefix, b.Workspace, at.key)
	}
	// Only reading needs no lock, so terraform_remote_state and state export still work.
	if args.text("dynamodb_table") != "" {
		at.noLock = fault.New(fault.Configuration, "Unsupported backend argument",
			"dynamodb_table asks for a lock in DynamoDB, which fleet.vms can't take.").In(b.At).
			Then("Put use_lockfile = true in its place, for all who run this configuration, " +
				"and run tofu init -reconfigure. That needs OpenTofu 1.10 or later.")
	}
	if at.bucket, at.secrets, err = newS3Bucket(args); err != nil {
		return nil, err
	}
	return at, nil
}

func (at *s3Location) String() string    { return at.bucket.describe(at.key) }
func (at *s3Location) Secrets() []string { return slices.Clone(at.secrets) }

func (at *s3Location) Hosts() []string {
	if at.bucket.server == nil {
		return nil
	}
	return []string{at.bucket.server.Hostname()}
}

func (at *s3Location) Try(ctx context.Context, access Access) (Store, error) {
	s := &s3Store{s3Location: at}
	s.s3Records = newS3Records(at, s.Check)
	if access.NoLock {
		return s, nil
	}
	if at.noLock != nil {
		return nil, at.noLock
	}
	lock := newS3Lock(at, access)
	err := lock.take(ctx)
	switch {
	case err == nil:
		s.lock = lock
		lock.startRenewing(ctx)
	case errors.Is(err, ErrLost):
		lock.abandon(ctx)
		return nil, err
	case at.lockfile || !isDenied(err):
		return nil, err
	}
	return s, nil
}

// s3Store writes the state only over the version that it knows, and only while its lock is fresh.
type s3Store struct {
	*s3Location
	*s3Records
	lock *s3Lock // nil if none was wanted, or if the keys may not write one and tofu takes none either

	etag       string    // of the state as last read or written; "" if there was none
	prepared   bool      // the server and the keys have been tried
	unreliable bool      // the server does not honour conditional writes
	compared   time.Time // when the state was last seen to be unchanged
}

func (s *s3Store) Read(ctx context.Context) ([]byte, error) {
	found, err := s.bucket.get(ctx, s.key)
	if err != nil {
		return nil, err
	}
	s.etag = found.etag
	if len(found.data) == 0 {
		return nil, nil
	}
	return found.data, nil
}

func (s *s3Store) Write(ctx context.Context, data []byte) error {
	if len(data) > MaxSize {
		return tooLarge("The new state", int64(len(data)))
	}
	// Some servers ignore the write's condition, and MinIO does if the object is gone.
	if err := s.compare(ctx); err != nil {
		return err
	}
	if err := s.Check(ctx); err != nil {
		return err
	}
	etag, err := s.bucket.swap(ctx, s3Upload{s.key, data, s.stateTags}, s.etag)
	if errors.Is(err, errChanged) {
		return s.changedBehindLock()
	}
	if err == nil {
		s.etag = etag
	}
	return err
}

// compare fails unless the state is the one that we know.
func (s *s3Store) compare(ctx context.Context) error {
	etag, err := s.bucket.etag(ctx, s.key)
	if err != nil {
		return err
	}
	if etag != s.etag {
		return s.changedBehindLock()
	}
	s.compared = time.Now()
	return nil
}

func (s *s3Store) changedBehindLock() error {
	return lostLock("%s was changed since this run read it.", s.s3Location)
}

func (s *s3Store) Prepare(ctx context.Context) error {
	if !s.prepared {
		if err := s.tryWithoutLock(ctx); err != nil {
			return err
		}
		if err := s.Appraise(ctx); err != nil {
			return err
		}
		s.prepared = true
	}
	// Where the lock does not keep everyone out, look for an intruder before a change rather than after it.
	if (s.lockfile && !s.unreliable) || time.Since(s.compared) < time.Second {
		return s.Check(ctx)
	}
	if s.unreliable {
		s.lock.doubt()
	}
	if err := s.compare(ctx); err != nil {
		return err
	}
	return s.Check(ctx)
}

func (s *s3Store) Appraise(ctx context.Context) (err error) {
	if s.lock == nil {
		s.warn(fault.New(fault.State, "The state is not locked",
			"These keys may not write %s, and without use_lockfile tofu takes no lock either. "+
				"This run stops if it finds that another has written.", s.bucket.describe(s.lockKey())).
			Then("Let them get, put and delete every object whose key starts with %s, and set use_lockfile = true.",
				s.key))
		return nil
	}
	if s.unreliable, err = s.lock.serverIgnoresConditions(ctx); err != nil {
		return err
	}
	switch {
	case s.unreliable:
		s.warn(fault.New(fault.State, "The state's lock is not reliable",
			"The server of %s does not honour conditional writes. So the lock may not keep out tofu, "+
				"nor a run that starts at the same instant. This run stops if it finds that another has written.",
			s.s3Location).
			Then("Run nothing else on this state meanwhile, or move it to a server that honours them."))
	case !s.lockfile:
		s.warn(fault.New(fault.State, "The state's lock does not keep tofu out",
			"use_lockfile is not set, so tofu takes no lock on %s. Our own runs still take turns.", s.s3Location).
			Then("Set use_lockfile = true in the backend. That needs OpenTofu 1.10 or later."))
	}
	return nil
}

// tryWithoutLock writes the state back as it is: nothing else tells keys that may write it alone from read-only ones.
func (s *s3Store) tryWithoutLock(ctx context.Context) error {
	if s.lock != nil {
		return nil
	}
	data, err := s.bucket.get(ctx, s.key)
	if err != nil {
		return err
	}
	if data.etag != s.etag {
		return s.changedBehindLock()
	}
	return s.Write(ctx, data.data)
}

func (s *s3Store) Check(ctx context.Context) error {
	if s.lock == nil {
		return nil
	}
	return s.lock.check(ctx)
}

func (s *s3Store) Regain(ctx context.Context) error {
	if s.lock == nil {
		return nil
	}
	return s.lock.take(ctx)
}

func (s *s3Store) Close(ctx context.Context) {
	if s.lock != nil {
		s.lock.close(ctx)
	}
}

func lostLock(format string, args ...any) error {
	f := fault.New(fault.State, "The state's lock was lost", format, args...).Then("Run again.")
	f.Cause = ErrLost
	return f
}
