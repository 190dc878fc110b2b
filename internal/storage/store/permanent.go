package store

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"fleet.vms/internal/fault"
)

// ErrPermanent marks an error that only someone's action ends, such as a missing privilege.
// An error without it may pass by itself: an outage, a full disk, a deadlock, a time limit.
var ErrPermanent = errors.New("trying again would not help")

// permanentClasses are the first two characters of PostgreSQL's error codes.
var permanentClasses = []string{
	"0A", // not supported
	"22", // invalid data
	"23", // a constraint
	"25", // a read-only server or transaction
	"28", // the login
	"3D", // no such database
	"3F", // no such schema
	"42", // a missing privilege, table or column
	"44", // a view's check
	"54", // a fixed limit
	"P0", // raised by a trigger
}

var permanentFileErrors = []error{os.ErrPermission, syscall.EROFS, syscall.EFBIG, syscall.ENOTDIR, syscall.EISDIR}

func codeClass(refusal *pgconn.PgError) string { return refusal.Code[:min(2, len(refusal.Code))] }

// markPermanent adds ErrPermanent to an error of the database or the file system that deserves it.
func markPermanent(err error) error {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	if refused && slices.Contains(permanentClasses, codeClass(refusal)) ||
		slices.ContainsFunc(permanentFileErrors, func(target error) bool { return errors.Is(err, target) }) {
		return errors.Join(ErrPermanent, err)
	}
	return err
}

func permanent(f *fault.Fault) error {
	f.Cause = errors.Join(ErrPermanent, f.Cause)
	return f
}
