package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"golang.org/x/mod/sumdb/dirhash"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/home"
)

// cache holds the packages that came as archives, shared by all of a user's runs:
//
//	HOST/NAMESPACE/TYPE/VERSION/OS_ARCH/SHA256/{package/,receipt.json}
//
// An entry is made under a lock and appears by one rename. It is hashed at each
// use, so one that a power cut or an edit has damaged is installed again.
type cache struct{ progress func(string) }

const (
	packageDir  = "package"
	receiptFile = "receipt.json"
	stagingDir  = ".new"

	lockPoll = 50 * time.Millisecond
)

func (cache) folder(w wanted) (string, error) {
	dir, err := home.Cache("providers")
	return w.under(dir), err
}

// find returns an intact entry whose receipt fits.
func (c cache) find(w wanted, fits func(unpacked) bool) (unpacked, bool) {
	dir, err := c.folder(w)
	if err != nil {
		return unpacked{}, false
	}
	entries, _ := os.ReadDir(dir) // A missing folder has no entries.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		u := unpacked{dir: filepath.Join(dir, entry.Name(), packageDir)}
		text, err := os.ReadFile(filepath.Join(dir, entry.Name(), receiptFile))
		if err != nil || json.Unmarshal(text, &u) != nil || !fits(u) {
			continue
		}
		if now, err := inspect(u.dir); err == nil && now.H1 == u.H1 {
			return u, true
		}
	}
	return unpacked{}, false
}

// add installs the archive that origin offers, unless another run has just done so.
func (c cache) add(ctx context.Context, w wanted, origin string, o *offer) (unpacked, error) {
	fits := func(u unpacked) bool { return u.Origin == origin && w.lock.accepts(u) }
	if o.file != "" {
		// A mirror's file may be replaced, so it is known by its content.
		zh, err := hashArchive(o.file)
		if err != nil {
			return unpacked{}, fault.New(fault.Environment, "Provider cannot be read", "%s: %w.", w, err)
		}
		fits = func(u unpacked) bool { return u.ZH == zh && w.lock.accepts(u) }
		if u, ok := c.find(w, fits); ok {
			return u, nil
		}
	}
	dir, err := c.folder(w)
	if err != nil {
		return unpacked{}, unwritable(err)
	}
	lock, err := c.lock(ctx, dir, w)
	if err != nil {
		return unpacked{}, err
	}
	defer lock.Close()
	if u, ok := c.find(w, fits); ok {
		return u, nil
	}
	c.progress(fmt.Sprintf("Installing %s from %s", w, origin))
	staging := filepath.Join(dir, stagingDir)
	defer os.RemoveAll(staging)
	u, err := stage(ctx, w, origin, o, staging)
	if err != nil {
		return unpacked{}, err
	}
	return publish(u, staging)
}

// lock waits for the lock on one version's folder, which ends with its file or its process.
func (c cache) lock(ctx context.Context, dir string, w fmt.Stringer) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, unwritable(err)
	}
	ctx, cancel := context.WithTimeout(ctx, downloadLimit)
	defer cancel()
	lock := flock.New(filepath.Join(dir, ".lock"))
	locked, err := lock.TryLock()
	for !locked && (err == nil || errors.Is(err, context.DeadlineExceeded)) && ctx.Err() == nil {
		c.progress(fmt.Sprintf("Waiting for another run to install %s", w))
		untilReport, stop := context.WithTimeout(ctx, reportEvery)
		locked, err = lock.TryLockContext(untilReport, lockPoll)
		stop()
	}
	switch {
	case locked:
		return lock, nil
	case ctx.Err() != nil:
		return nil, fault.New(fault.Environment, "Another run is still installing",
			"The wait for another run to install %s ended: %w.", w, ctx.Err())
	}
	return nil, unwritable(err)
}

// stage fetches, unpacks and checks a package in staging, over whatever a killed run left there.
func stage(ctx context.Context, w wanted, origin string, o *offer, staging string) (unpacked, error) {
	if err := errors.Join(os.RemoveAll(staging), os.Mkdir(staging, 0o700)); err != nil {
		return unpacked{}, unwritable(err)
	}
	archive := o.file
	if archive == "" {
		archive = filepath.Join(staging, "archive.zip")
		if err := o.fetch(ctx, archive); err != nil {
			return unpacked{}, err
		}
		defer os.Remove(archive)
	}
	u, err := unpack(archive, filepath.Join(staging, packageDir))
	if err != nil {
		return unpacked{}, fault.New(fault.Environment, "Provider's archive cannot be unpacked",
			"%s from %s: %w.", w, origin, err).
			Then("Check the archive at its source, and the free space in %s.", filepath.Dir(staging))
	}
	if !matchesOffer(u, archive, o.hashes) {
		return unpacked{}, fault.New(fault.Remote, "Provider does not match its checksum",
			"The archive of %s is not the one that %s describes. It was not installed.", w, origin).
			Then("Run again. If it stays wrong, tell whoever keeps that server.")
	}
	u.Origin = origin
	return u, w.verify(u, origin)
}

func unpack(archive, dir string) (unpacked, error) {
	if err := unzip(archive, dir); err != nil {
		return unpacked{}, err
	}
	u, err := inspect(dir)
	if err == nil {
		u.ZH, err = hashArchive(archive)
	}
	return u, err
}

func matchesOffer(u unpacked, archive string, hashes []string) bool {
	if len(hashes) == 0 || u.matches(hashes) {
		return true
	}
	// A mirror hashes the archive's entries, which differ from the files if some are folders.
	h1, err := dirhash.HashZip(archive, dirhash.Hash1)
	return err == nil && slices.Contains(hashes, h1)
}

// publish turns staging into an entry. An intact entry of the same archive keeps
// its files, since another run may be using them.
func publish(u unpacked, staging string) (unpacked, error) {
	entry := filepath.Join(filepath.Dir(staging), strings.TrimPrefix(u.ZH, "zh:"))
	u.dir = filepath.Join(entry, packageDir)
	receipt, err := json.Marshal(u)
	if err == nil {
		err = os.WriteFile(filepath.Join(staging, receiptFile), receipt, 0o600)
	}
	if err != nil {
		return unpacked{}, unwritable(err)
	}
	from, to := staging, entry
	if old, _ := inspect(u.dir); old.H1 == u.H1 {
		from, to = filepath.Join(staging, receiptFile), filepath.Join(entry, receiptFile)
	} else if err := os.RemoveAll(entry); err != nil {
		return unpacked{}, unwritable(err)
	}
	if err := os.Rename(from, to); err != nil {
		return unpacked{}, unwritable(err)
	}
	return u, nil
}

func unwritable(err error) error {
	return fault.New(fault.Environment, "Cache cannot be written", "%w.", err).
		Then("Set XDG_CACHE_HOME (on macOS, HOME) to a folder that this user may write to and run programs from.")
}
