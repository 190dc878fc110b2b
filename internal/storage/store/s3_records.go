package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"fleet.vms/internal/fault"
)

// S3 can't append, so each entry is an object, NAME.POSITION.WRITER.KIND, and costs one request. No key is used twice:
// a request that arrives late, from a run that lost the lock, overwrites and removes nothing of the next run's.
const (
	partAdd = "add" // one more entry
	partPut = "put" // an entry that takes the place of all before it
	partEnd = "end" // likewise, but no entry: the record is being removed

	parallelReads = 8
)

// ErrNoRecordsInBucket is ErrNoRecords for keys whose policy covers the state alone.
var ErrNoRecordsInBucket = fmt.Errorf("%w with these keys", ErrNoRecords)

var partName = regexp.MustCompile(`^([^/]+)\.(\d{10})\.\w+\.(add|put|end)$`)

type part struct {
	key, kind string
	position  int64
}

// s3Records keeps the records under KEY.fleet-vms/. One list tells all that there is.
type s3Records struct {
	at     *s3Location
	prefix string
	writer string
	held   func(context.Context) error

	parts  map[string][]part // by record, oldest first; nil until listed
	last   int64             // the highest position of any record
	denied error             // why none can be kept here
}

func newS3Records(at *s3Location, held func(context.Context) error) *s3Records {
	return &s3Records{
		at: at, prefix: at.key + recordsSuffix + "/", writer: strings.ToLower(rand.Text()[:8]), held: held,
	}
}

func (r *s3Records) Describe(name string) string { return r.at.bucket.describe(r.prefix + name + ".*") }

func (r *s3Records) list(ctx context.Context) error {
	keys, err := r.at.bucket.list(ctx, r.prefix)
	if isDenied(err) {
		r.denied = fmt.Errorf("%w: they may not list %s", ErrNoRecordsInBucket, r.at.bucket.describe(r.prefix))
	} else if err != nil {
		return err
	}
	slices.Sort(keys)
	r.parts = map[string][]part{}
	for _, key := range keys {
		if found := partName.FindStringSubmatch(strings.TrimPrefix(key, r.prefix)); found != nil {
			position, _ := strconv.ParseInt(found[2], 10, 64) // It is ten digits.
			r.parts[found[1]] = append(r.parts[found[1]], part{key, found[3], position})
			r.last = max(r.last, position)
		}
	}
	return nil
}

func (r *s3Records) listOnce(ctx context.Context) error {
	if r.parts != nil {
		return nil
	}
	return r.list(ctx)
}

// live returns the parts that hold a record's entries.
func (r *s3Records) live(name string) (live []part) {
	for _, p := range r.parts[name] {
		if p.kind != partAdd {
			live = slices.DeleteFunc(live, func(older part) bool { return older.position < p.position })
		}
		if p.kind != partEnd {
			live = append(live, p)
		}
	}
	return live
}

func (r *s3Records) Names(ctx context.Context) ([]string, error) {
	if err := r.list(ctx); err != nil {
		return nil, err
	}
	gone := func(name string) bool { return len(r.live(name)) == 0 }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.parts)), gone), nil
}

func (r *s3Records) Load(ctx context.Context, name string) ([][]byte, error) {
	err := r.listOnce(ctx)
	for tries := 0; err == nil; tries++ {
		var entries [][]byte
		if entries, err = r.read(ctx, r.live(name)); !errors.Is(err, errChanged) {
			return entries, err
		}
		if tries == 3 {
			return nil, fault.New(fault.State, "The state's records can't be read",
				"%s is listed, but gone when it is read.", r.Describe(name)).Then("Run again.")
		}
		err = r.list(ctx) // Without the lock, its holder may have rewritten the record meanwhile.
	}
	return nil, err
}

func (r *s3Records) read(ctx context.Context, parts []part) ([][]byte, error) {
	entries := make([][]byte, len(parts))
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(parallelReads)
	for i, p := range parts {
		readers.Go(func() error {
			found, err := r.at.bucket.get(ctx, p.key)
			if err == nil && found.etag == "" {
				return errChanged
			}
			entries[i] = bytes.TrimSuffix(found.data, []byte("\n"))
			return err
		})
	}
	return entries, readers.Wait()
}

func (r *s3Records) Append(ctx context.Context, name string, entry []byte) error {
	return r.write(ctx, name, partAdd, line(entry))
}

func (r *s3Records) Put(ctx context.Context, name string, entry []byte) error {
	if entry == nil {
		return r.remove(ctx, name)
	}
	if err := r.write(ctx, name, partPut, line(entry)); err != nil {
		return err
	}
	return r.dropAllBut(ctx, name, 1)
}

// remove first marks the end of a record of several objects, as a part of them would tell a wrong story.
func (r *s3Records) remove(ctx context.Context, name string) error {
	if err := errors.Join(r.listOnce(ctx), r.held(ctx)); err != nil {
		return err
	}
	if len(r.parts[name]) <= 1 {
		if err := r.dropAllBut(ctx, name, 0); err != nil || len(r.live(name)) == 0 {
			return err
		}
	}
	if err := r.write(ctx, name, partEnd, line(nil)); err != nil {
		return err
	}
	if err := r.dropAllBut(ctx, name, 1); err != nil || len(r.parts[name]) > 1 {
		return err
	}
	return r.dropAllBut(ctx, name, 0)
}

// dropAllBut removes a record's objects but for the newest ones. If the keys may not, they only take up room.
func (r *s3Records) dropAllBut(ctx context.Context, name string, kept int) error {
	parts := r.parts[name]
	var keys []string
	for _, p := range parts[:len(parts)-kept] {
		keys = append(keys, p.key)
	}
	err := r.at.bucket.remove(ctx, keys...)
	if isDenied(err) {
		return nil
	}
	if err == nil {
		r.parts[name] = parts[len(keys):]
	}
	return err
}

func (r *s3Records) write(ctx context.Context, name, kind string, data []byte) error {
	if len(data) > MaxSize {
		return tooLarge("The new entry of "+r.Describe(name), int64(len(data)))
	}
	if err := r.listOnce(ctx); err != nil {
		return err
	}
	if err := r.held(ctx); err != nil {
		return err
	}
	if r.denied != nil {
		return r.denied
	}
	r.last++
	p := part{fmt.Sprintf("%s%s.%010d.%s.%s", r.prefix, name, r.last, r.writer, kind), kind, r.last}
	err := r.at.bucket.put(ctx, s3Upload{p.key, data, r.at.stateTags})
	if isDenied(err) {
		return fmt.Errorf("%w: they may not write %s", ErrNoRecordsInBucket, r.at.bucket.describe(r.prefix))
	}
	if err == nil {
		r.parts[name] = append(r.parts[name], p)
	}
	return err
}
