package funcs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"fleet.vms/internal/home"
	"fleet.vms/internal/tofu/budget"
)

// folder is the root module. It stands in for tofu's working directory.
type folder string

func fileFunctions(dir folder) table {
	t := table{
		"abspath":  transform("path", func(path string) (string, error) { return filepath.Abs(dir.join(path)) }),
		"basename": transformAlways("path", filepath.Base),
		"dirname":  transformAlways("path", filepath.Dir),
		"file":     transform("path", dir.text),
		"filebase64": transform("path", func(path string) (string, error) {
			data, err := dir.read(path, readFile)
			return toBase64([]byte(data)), err
		}),
		"fileexists": define(cty.Bool, texts("path"), dir.exists),
		"fileset":    define(cty.Set(cty.String), texts("path", "pattern"), dir.glob),
		"pathexpand": transform("path", expandHome),
	}
	for name, d := range digests {
		t["file"+name] = transform("path", func(path string) (string, error) { return dir.read(path, d.ofFile) })
	}
	return t
}

// ofFile hashes a regular file of any size, such as an image. A device may never end, and so is read like text.
func (d digest) ofFile(f *os.File) (string, error) {
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		return d.of(f)
	}
	data, err := readAll(f)
	if err != nil {
		return "", err
	}
	return d.of(strings.NewReader(data))
}

func expandHome(path string) (string, error) {
	rest, found := strings.CutPrefix(path, "~")
	if !found {
		return path, nil
	}
	if rest != "" && rest[0] != '/' && rest[0] != '\\' {
		return "", errors.New("~ can stand only for your own home folder")
	}
	return home.Expand("~/" + rest)
}

func (dir folder) join(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(string(dir), path)
}

// read returns what consume makes of a file. Errors name the path as the user wrote it.
func (dir folder) read(path string, consume func(*os.File) (string, error)) (string, error) {
	expanded, err := expandHome(path)
	if err != nil {
		return "", err
	}
	f, err := os.Open(dir.join(expanded))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf(
			"there is no file %q (a relative path starts at the root module, "+
				"and the file must be there before the run)", path)
	}
	if err != nil {
		return "", unreadable(path, err)
	}
	defer f.Close()
	result, err := consume(f)
	if err != nil {
		return "", unreadable(path, err)
	}
	return result, nil
}

func unreadable(path string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("cannot read %q: %w", path, err)
}

func readFile(f *os.File) (string, error) { return readAll(f) }

func readAll(r io.Reader) (string, error) {
	var text strings.Builder
	n, err := io.Copy(&text, io.LimitReader(r, budget.MaxText+1))
	if n > budget.MaxText {
		return "", budget.Exceeded("It reads more than %d MB.", budget.MaxText/1_000_000)
	}
	return text.String(), err
}

func (dir folder) text(path string) (string, error) {
	text, err := dir.read(path, readFile)
	if err == nil && !utf8.ValidString(text) {
		return "", fmt.Errorf("%q is not UTF-8 text; filebase64 reads any file", path)
	}
	return text, err
}

func (dir folder) exists(args []cty.Value) (cty.Value, error) {
	path, err := expandHome(args[0].AsString())
	if err != nil {
		return cty.NilVal, function.NewArgError(0, err)
	}
	info, err := os.Stat(dir.join(path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return cty.False, nil
	case err != nil:
		return cty.NilVal, function.NewArgError(0, unreadable(path, err))
	case !info.Mode().IsRegular():
		return cty.NilVal, function.NewArgErrorf(0, "%q is not a regular file", path)
	}
	return cty.True, nil
}

var literally = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

func (dir folder) glob(args []cty.Value) (cty.Value, error) {
	base := dir.join(args[0].AsString())
	matches, err := doublestar.FilepathGlob(filepath.Join(literally.Replace(base), args[1].AsString()))
	if err != nil {
		return cty.NilVal, function.NewArgError(1, err)
	}
	var names []cty.Value
	for _, match := range matches {
		name, err := filepath.Rel(base, match)
		if err != nil {
			return cty.NilVal, err
		}
		info, err := os.Stat(match)
		if err != nil {
			return cty.NilVal, unreadable(name, err)
		}
		if info.Mode().IsRegular() {
			names = append(names, cty.StringVal(name))
		}
	}
	if len(names) == 0 {
		return cty.SetValEmpty(cty.String), nil
	}
	return cty.SetVal(names), nil
}
