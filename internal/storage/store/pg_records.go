package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// recordsTable lies in the states' schema, and serves every table and workspace there.
const recordsTable = "fleet_vms_records"

const (
	recordsColumns = `(state_table text NOT NULL, workspace text NOT NULL, name text NOT NULL,
	                  position bigint NOT NULL, data text NOT NULL,
	                  PRIMARY KEY (state_table, workspace, name, position))`
	ofWorkspace = ` WHERE state_table = $1 AND workspace = $2`
	ofRecord    = ofWorkspace + ` AND name = $3`
)

func (p *postgres) records() string { return pgx.Identifier{p.schema, recordsTable}.Sanitize() }

func (s *pgStore) Describe(name string) string {
	return fmt.Sprintf("the rows of %s.%s with state_table '%s', workspace '%s' and name '%s'",
		s.schema, recordsTable, s.table, s.workspace, name)
}

func (s *pgStore) Names(ctx context.Context) ([]string, error) {
	if !s.hasRecords || s.recordsDenied {
		return nil, nil
	}
	query := `SELECT DISTINCT name COLLATE "C" FROM ` + s.records() + ofWorkspace + ` ORDER BY 1`
	return column[string](ctx, s, query, s.table, s.workspace)
}

func (s *pgStore) Load(ctx context.Context, name string) ([][]byte, error) {
	if !s.hasRecords || s.recordsDenied {
		return nil, nil
	}
	var size int64
	args := []any{s.table, s.workspace, name}
	query := `SELECT coalesce(sum(octet_length(data)), 0) FROM ` + s.records() + ofRecord
	if err := s.row(ctx, query, args, &size); err != nil {
		return nil, err
	}
	if size > MaxSize {
		return nil, tooLarge("The record in "+s.Describe(name), size)
	}
	return column[[]byte](ctx, s, `SELECT data FROM `+s.records()+ofRecord+` ORDER BY position`, args...)
}

func column[T any](ctx context.Context, s *pgStore, query string, args ...any) (values []T, err error) {
	err = s.call(ctx, func(ctx context.Context) error {
		rows, _ := s.conn.Query(ctx, query, args...) // CollectRows returns its error.
		values, err = pgx.CollectRows(rows, pgx.RowTo[T])
		return err
	})
	return values, err
}

func (s *pgStore) Append(ctx context.Context, name string, entry []byte) error {
	return s.change(ctx, s.insertEntry(), name, string(entry))
}

func (s *pgStore) Put(ctx context.Context, name string, entry []byte) error {
	remove := `DELETE FROM ` + s.records() + ofRecord
	switch {
	case entry != nil: // Both parts see the rows as they were, so the new one takes a position of its own.
		return s.change(ctx, `WITH removed AS (`+remove+`) `+s.insertEntry(), name, string(entry))
	case s.hasRecords:
		return s.change(ctx, remove, name)
	}
	return nil
}

func (s *pgStore) insertEntry() string {
	return `INSERT INTO ` + s.records() + ` (state_table, workspace, name, position, data)
	        SELECT $1::text, $2::text, $3::text, coalesce(max(position), 0) + 1, $4::text
	        FROM ` + s.records() + ofRecord
}

func (s *pgStore) change(ctx context.Context, query string, args ...any) error {
	if err := s.createRecords(ctx); err != nil {
		return err
	}
	return s.call(ctx, func(ctx context.Context) error {
		_, err := s.conn.Exec(ctx, query, append([]any{s.table, s.workspace}, args...)...)
		return err
	})
}

func (s *pgStore) createRecords(ctx context.Context) error {
	table := s.schema + "." + recordsTable
	if !s.hasRecords && !s.recordsDenied {
		if s.skipTable {
			return fmt.Errorf("%w: skip_table_creation forbids creating the table %s", ErrNoRecords, table)
		}
		if err := s.Prepare(ctx); err != nil {
			return err
		}
		err := s.create(ctx, `CREATE TABLE IF NOT EXISTS `+s.records()+recordsColumns)
		s.recordsDenied = hasCode(err, insufficientPrivilege)
		if err != nil && !s.recordsDenied {
			return err
		}
		s.hasRecords = err == nil
	}
	switch {
	case !s.hasRecords:
		return fmt.Errorf("%w: the role %s may not create the table %s", ErrNoRecords, s.config.User, table)
	case s.recordsDenied:
		return fmt.Errorf("%w: the role %s lacks SELECT, INSERT or DELETE on the table %s",
			ErrNoRecords, s.config.User, table)
	}
	return nil
}
