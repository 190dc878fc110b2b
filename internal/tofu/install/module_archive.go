package install

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"crypto/md5"  //nolint:gosec // The registry chooses the hash.
	"crypto/sha1" //nolint:gosec // The same.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The same as for a git repository.
const (
	moduleSizeLimit    = 512 << 20
	moduleEntriesLimit = 100000
)

// moduleLimits is how much an archive may unpack to.
type moduleLimits struct{ bytes, entries int64 }

// verifyChecksum checks a file against a location's checksum argument, which is [KIND:]HEX, or "".
func verifyChecksum(file, checksum string) error {
	if checksum == "" {
		return nil
	}
	want := checksum[strings.LastIndex(checksum, ":")+1:]
	byDigits := map[int]func() hash.Hash{32: md5.New, 40: sha1.New, 64: sha256.New, 128: sha512.New}
	if byDigits[len(want)] == nil {
		return errors.New("its checksum is of an unknown kind")
	}
	sum := byDigits[len(want)]()
	if err := hashFile(sum, file); err != nil {
		return err
	}
	if !strings.EqualFold(hex.EncodeToString(sum.Sum(nil)), want) {
		return errors.New("it does not match its checksum")
	}
	return nil
}

// unpackModule unpacks a zip or tar file into the new folder dir. It knows the format by the content.
func unpackModule(archive, dir string, limits moduleLimits) error {
	f, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	u, in := &unpacker{dir: dir, limits: limits}, bufio.NewReader(f)
	switch start, _ := in.Peek(262); {
	case bytes.HasPrefix(start, []byte("PK")):
		err = u.zip(archive)
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		var plain io.Reader
		if plain, err = gzip.NewReader(in); err == nil {
			err = u.tar(plain)
		}
	case bytes.HasPrefix(start, []byte("BZh")):
		err = u.tar(bzip2.NewReader(in))
	case bytes.HasSuffix(start, []byte("ustar")):
		err = u.tar(in)
	default:
		err = errors.New("it is not a zip, tar, tar.gz or tar.bz2 file")
	}
	// An empty module would plan the removal of all that it held.
	if err == nil && u.bytes == 0 {
		err = errors.New("it is empty")
	}
	return err
}

// unpacker writes plain files and folders only, so no entry can lead another one outside.
type unpacker struct {
	dir            string
	limits         moduleLimits
	bytes, entries int64
}

func (u *unpacker) zip(archive string) error {
	r, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer r.Close()
	for _, f := range r.File {
		content, err := f.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(u.add(f.Name, f.Mode(), content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) tar(in io.Reader) error {
	const perEntry = 4096 // for its headers and padding
	in = io.LimitReader(in, u.limits.bytes+perEntry*u.limits.entries)
	for r := tar.NewReader(in); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, in) // The compressed stream's checksum is at its end.
			return err
		}
		if err == nil && header.Typeflag != tar.TypeXGlobalHeader {
			err = u.add(header.Name, header.FileInfo().Mode(), r)
		}
		if err != nil {
			return err
		}
	}
}

// add makes a plain file of a link, as OpenTofu does.
func (u *unpacker) add(name string, mode fs.FileMode, content io.Reader) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("its entry %.200q lies outside the package", name)
	}
	u.entries++
	if u.entries > u.limits.entries {
		return fmt.Errorf("it holds more than %d files", u.limits.entries)
	}
	to := filepath.Join(u.dir, name)
	if mode.IsDir() {
		return os.MkdirAll(to, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644|mode&0o111)
	if err != nil {
		return err
	}
	n, err := io.Copy(out, io.LimitReader(content, u.limits.bytes-u.bytes+1))
	u.bytes += n
	if u.bytes > u.limits.bytes {
		err = fmt.Errorf("it holds more than %d MiB", u.limits.bytes>>20)
	}
	return errors.Join(err, out.Close())
}
