package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"fleet.vms/internal/fault"
)

const (
	// callTimeout bounds every call to the database, a save of the largest state included.
	callTimeout  = time.Minute
	checkTimeout = 15 * time.Second
	closeTimeout = 2 * time.Second
)

// pgStore does everything on the connection that holds the lock, so that nothing is written once the lock is gone.
type pgStore struct {
	*postgres
	conn     *pgx.Conn
	readOnly bool
	process  uint32 // the server's process that holds our locks
	locking  bool   // that process is ours alone, and may hold a lock
	shared   bool
	locks    []int64 // those of OpenTofu's keys that we hold

	hasSchema, hasStates, hasRecords bool
	recordsDenied, mayCreate         bool
	prepared, wasRead                bool
	version                          string // the row's xmin when last read or written; "" if there was no row
	data                             []byte // what that version holds, so that it is not fetched twice
}

func (p *postgres) states() string { return pgx.Identifier{p.schema, p.table}.Sanitize() }

// survey notes which of the tables exist, and reports whether that of the states does.
func (s *pgStore) survey(ctx context.Context) (bool, error) {
	const query = `
SELECT n.oid IS NOT NULL, states.oid IS NOT NULL, records.oid IS NOT NULL,
       coalesce(has_table_privilege(records.oid, 'SELECT') AND
                ($4::boolean OR
                 has_table_privilege(records.oid, 'INSERT') AND has_table_privilege(records.oid, 'DELETE')), true),
       coalesce(has_schema_privilege(n.oid, 'CREATE'), true)
FROM (SELECT) AS one
LEFT JOIN pg_namespace n ON n.nspname = $1::name
LEFT JOIN pg_class states ON states.relnamespace = n.oid AND states.relname = $2::name
LEFT JOIN pg_class records ON records.relnamespace = n.oid AND records.relname = $3::name`
	var allowed bool
	args := []any{s.schema, s.table, recordsTable, s.readOnly}
	err := s.row(ctx, query, args, &s.hasSchema, &s.hasStates, &s.hasRecords, &allowed, &s.mayCreate)
	s.recordsDenied = !allowed
	return s.hasStates, err
}

func (s *pgStore) hasTables() bool { return s.hasStates && s.hasRecords }

func (s *pgStore) Read(ctx context.Context) ([]byte, error) {
	if s.readOnly && !s.hasTables() && s.wasRead { // Without the lock, another may have made the tables since.
		if _, err := s.survey(ctx); err != nil {
			return nil, err
		}
	}
	s.wasRead = true
	known, knownData := s.version, s.data
	s.version, s.data = "", nil
	if !s.hasStates {
		return nil, nil
	}
	var id, size int64
	var data []byte
	query := `SELECT id, xmin::text, coalesce(octet_length(data), 0),
	                 CASE WHEN octet_length(data) <= $2::bigint AND xmin::text <> $3 THEN data END
	          FROM ` + s.states() + ` WHERE name = $1`
	err := s.row(ctx, query, []any{s.workspace, MaxSize, known}, &id, &s.version, &size, &data)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	case size > MaxSize:
		return nil, tooLarge("The state in "+s.String(), size)
	case s.version == known:
		s.data = knownData
	case size > 0:
		s.data = data
	}
	return s.data, s.followRow(ctx, id)
}

// followRow locks the id of a row that was made while we held the creation keys.
// If that fails, they go on keeping everyone out.
func (s *pgStore) followRow(ctx context.Context, id int64) error {
	if !slices.Contains(s.locks, oldCreationKey) {
		return nil
	}
	err := s.tradeForID(ctx, id)
	if _, held := errors.AsType[*HeldError](err); held {
		return nil
	}
	return err
}

func (s *pgStore) Write(ctx context.Context, data []byte) error {
	if len(data) > MaxSize {
		return tooLarge("The new state", int64(len(data)))
	}
	if err := s.Prepare(ctx); err != nil {
		return err
	}
	write := s.update
	if s.version == "" {
		write = s.insert
	}
	err := write(ctx, string(data))
	if errors.Is(err, pgx.ErrNoRows) {
		return s.whyNotWritten(ctx)
	}
	if err == nil {
		s.data = data
	}
	return err
}

// whyNotWritten explains a write that the server accepted, and that touched no row.
func (s *pgStore) whyNotWritten(ctx context.Context) error {
	var version string
	query := `SELECT coalesce((SELECT xmin::text FROM ` + s.states() + ` WHERE name = $1), '')`
	if err := s.row(ctx, query, []any{s.workspace}, &version); err != nil {
		return err
	}
	if version != s.version {
		return fmt.Errorf("%w: the state was changed by a client that ignores the lock", ErrLost)
	}
	return permanent(fault.New(fault.State, "The state can't be written", "%s ignores our writes.", s).
		Then("Check the table's row security policies and triggers, for the role %s.", s.config.User))
}

func (s *pgStore) update(ctx context.Context, data string) error {
	query := `UPDATE ` + s.states() + ` SET data = $2 WHERE name = $1 AND xmin::text = $3 RETURNING xmin::text`
	return s.row(ctx, query, []any{s.workspace, data, s.version}, &s.version)
}

// insert locks the new row's id before anyone can see it.
func (s *pgStore) insert(ctx context.Context, data string) error {
	var id int64
	var locked bool
	query := `INSERT INTO ` + s.states() + ` (name, data) VALUES ($1, $2)
	          ON CONFLICT DO NOTHING RETURNING xmin::text, id, pg_try_advisory_lock` + s.mode() + `(id)`
	if err := s.row(ctx, query, []any{s.workspace, data}, &s.version, &id, &locked); err != nil || !locked {
		return err // Without the id, the creation keys go on keeping everyone out.
	}
	s.locks = append(s.locks, id)
	return s.tradeForID(ctx, id)
}

// Prepare creates the schema and table just as OpenTofu would.
func (s *pgStore) Prepare(ctx context.Context) error {
	if s.prepared {
		return s.Check(ctx)
	}
	if !s.hasStates {
		if err := s.createStates(ctx); err != nil {
			return err
		}
	}
	const query = `SELECT current_setting('transaction_read_only') = 'off'
	                      AND has_table_privilege($1::text, 'UPDATE')
	                      AND ($2::boolean OR has_table_privilege($1::text, 'INSERT'))`
	if err := s.row(ctx, query, []any{s.states(), s.version != ""}, &s.prepared); err != nil || s.prepared {
		return err
	}
	return permanent(fault.New(fault.State, "The state can't be written",
		"The role %s may only read %s, or the server is read-only.", s.config.User, s).
		Then("Connect to the primary server with a role that has INSERT and UPDATE on that table."))
}

func (s *pgStore) createStates(ctx context.Context) error {
	if s.skipTable || (s.skipSchema && !s.hasSchema) {
		return permanent(fault.New(fault.State, "The state's table is missing",
			"There is no %s, and the backend is set to skip creating it.", s).
			Then("Create it, or drop skip_schema_creation and skip_table_creation for one run."))
	}
	var script string
	if !s.hasSchema {
		script = `CREATE SCHEMA IF NOT EXISTS ` + pgx.Identifier{s.schema}.Sanitize() + `;`
	}
	var hasSequence bool
	const findSequence = `SELECT to_regclass('public.global_states_id_seq') IS NOT NULL`
	if err := s.row(ctx, findSequence, nil, &hasSequence); err != nil {
		return err
	}
	if !hasSequence {
		script += `CREATE SEQUENCE IF NOT EXISTS public.global_states_id_seq AS bigint;`
	}
	script += `CREATE TABLE IF NOT EXISTS ` + s.states() +
		` (id bigint NOT NULL DEFAULT nextval('public.global_states_id_seq') PRIMARY KEY, name text UNIQUE, data text);`
	if !s.skipIndex {
		script += `CREATE UNIQUE INDEX IF NOT EXISTS ` + pgx.Identifier{s.index}.Sanitize() +
			` ON ` + s.states() + ` (name);`
	}
	if err := s.create(ctx, script); err != nil {
		return err
	}
	s.hasSchema, s.hasStates = true, true
	return nil
}

// create runs statements with IF NOT EXISTS as one transaction. Such a statement
// fails if another client makes the same thing at that moment, and then succeeds.
func (s *pgStore) create(ctx context.Context, script string) error {
	run := func(ctx context.Context) error { return s.conn.PgConn().Exec(ctx, script).Close() }
	err := s.call(ctx, run)
	if hasCode(err, uniqueViolation) || hasCode(err, duplicateTable) {
		err = s.call(ctx, run)
	}
	return err
}

func (s *pgStore) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return s.call(ctx, s.conn.Ping)
}

// Close unlocks first, as the server notices a closed connection only a moment
// later. Errors are dropped: the locks end with the connection in any case.
func (s *pgStore) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if s.locking { // Behind a pool that shares its processes, this would free the locks of others.
		_, _ = s.conn.Exec(ctx, `SELECT pg_advisory_unlock_all()`)
	}
	_ = s.conn.Close(ctx)
}

// The error codes of PostgreSQL that we act on.
const (
	uniqueViolation       = "23505"
	insufficientPrivilege = "42501"
	duplicateTable        = "42P07"
	lockNotAvailable      = "55P03"
	queryCanceled         = "57014"
)

func hasCode(err error, code string) bool {
	var refusal *pgconn.PgError
	return errors.As(err, &refusal) && refusal.Code == code
}

func (s *pgStore) row(ctx context.Context, query string, args []any, into ...any) error {
	return s.call(ctx, func(ctx context.Context) error { return s.conn.QueryRow(ctx, query, args...).Scan(into...) })
}

// call bounds one use of the connection, and tells a refusal from a lost connection.
func (s *pgStore) call(ctx context.Context, use func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := use(ctx)
	var refusal *pgconn.PgError
	switch {
	case err == nil, errors.Is(err, pgx.ErrNoRows):
		return err
	case errors.As(err, &refusal) && !s.conn.IsClosed():
		f := fault.New(fault.State, "The state's database refused", "%s answered: %w.", s, err).
			Then("Check the privileges of the role %s, and the server's log.", s.config.User)
		f.Cause = markPermanent(err)
		return f
	}
	return s.lost(ctx, err)
}

// lost gives the connection up, since it is no longer known whether the lock is held.
func (s *pgStore) lost(ctx context.Context, err error) error {
	_ = s.conn.Close(ctx)
	f := fault.New(fault.State, "The connection to the state's database was lost", "%s: %w.", s, err).
		Then("Check the database and the network, and run again.")
	f.Cause = errors.Join(ErrLost, err)
	return f
}
