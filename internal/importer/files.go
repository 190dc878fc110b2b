package importer

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
)

const (
	filePrefix = "imported-"
	// A spare is a file's text before it gets its name. No run reads a file that starts with a dot.
	sparePrefix = ".fleet-vms-import."
	// unfinishedMark begins an unfinished file, and is followed by a checksum of its other lines.
	unfinishedMark = "# Unfinished: run `fleet-vms import` again before you edit this file. "
	// writers is how many files are written at once, since each waits for the disk.
	writers = 16
)

// folder is that of the root module.
type folder struct {
	dir        string
	names      map[string]bool // of all that is in it or is to be, in lower case
	unfinished []unfinishedFile
}

// unfinishedFile is one that an import has written and not finished, and that nobody has edited.
type unfinishedFile struct {
	name string
	at   addr.Instance
}

func openFolder(c *config.Config, warn func(*fault.Fault)) (*folder, error) {
	f := &folder{dir: c.Root.Dir, names: map[string]bool{}}
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := entry.Name()
		f.names[strings.ToLower(name)] = true
		if !strings.HasPrefix(name, filePrefix) || !strings.HasSuffix(name, ".tf") || entry.IsDir() {
			continue
		}
		text, err := config.ReadFile(f.path(name), name)
		if err != nil {
			return nil, err
		}
		if !bytes.HasPrefix(text, []byte(unfinishedMark)) {
			continue
		}
		if _, rest, _ := bytes.Cut(text, []byte("\n")); !bytes.Equal(text, marked(rest)) {
			warn(fault.New(fault.Configuration, "Import is not finished",
				"%s was edited while it was unfinished, so it is left as it is.", name).
				Then("Apply once. Then remove its first line, its import block and its ignore_changes = all."))
			continue
		}
		block, err := config.ParseResource(text, name)
		if err != nil {
			return nil, err
		}
		if c.Root.Resources[block.Addr] == nil {
			return nil, fault.New(fault.Configuration, "Configuration has changed",
				"Another import wrote %s while this one waited for the lock.", name).Then("Run again.")
		}
		f.unfinished = append(f.unfinished, unfinishedFile{name, addr.Instance{Resource: block.Addr}})
	}
	return f, nil
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

// freeName reserves the name of a new file for a host. tofu would not read it beside one that ends in .tofu.
func (f *folder) freeName(host string) string {
	stem := filePrefix + host
	for n := 2; f.names[stem+".tf"] || f.names[stem+".tofu"]; n++ {
		stem = filePrefix + host + "." + strconv.Itoa(n)
	}
	f.names[stem+".tf"] = true
	return stem + ".tf"
}

func marked(text []byte) []byte {
	sum := sha256.Sum256(text)
	return fmt.Appendf(nil, "%s%x\n%s", unfinishedMark, sum[:8], text)
}

// unfinishedText returns a file that is safe with the guest's state entry and without it. The provider's own
// import reads less of a guest than the block says, so the block must not act on that.
func unfinishedText(c *candidate) ([]byte, error) {
	file, diags := hclwrite.ParseConfig(c.description.Text, c.file, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, diags
	}
	lifecycle := file.Body().Blocks()[0].Body().FirstMatchingBlock("lifecycle", nil)
	lifecycle.Body().SetAttributeRaw("ignore_changes", hclwrite.TokensForIdentifier("all"))
	file.Body().AppendNewline()
	block := file.Body().AppendNewBlock("import", nil).Body()
	block.SetAttributeTraversal("to", hcl.Traversal{
		hcl.TraverseRoot{Name: c.Addr.Resource.Type}, hcl.TraverseAttr{Name: c.Addr.Resource.Name},
	})
	block.SetAttributeValue("id", cty.StringVal(c.ImportID()))
	return marked(file.Bytes()), nil
}

func (f *folder) spare(c *candidate, form string) string {
	return f.path(sparePrefix + c.file + "." + form)
}

// begin puts the unfinished files in place. Both forms of every file are on the disk
// before the first gets its name, so that a full disk leaves the folder as it was.
func (f *folder) begin(guests []*candidate) error {
	f.removeSpares()
	err := each(guests, writers, func(c *candidate) error {
		if err := writeDurably(f.spare(c, "finished"), c.description.Text); err != nil || c.resumed {
			return err
		}
		text, err := unfinishedText(c)
		if err != nil {
			return err
		}
		return writeDurably(f.spare(c, "unfinished"), text)
	})
	var placed []string
	for _, c := range guests {
		if err != nil || c.resumed {
			continue
		}
		// Unlike a rename, a link overwrites nothing.
		if err = os.Link(f.spare(c, "unfinished"), f.path(c.file)); err == nil {
			placed = append(placed, f.path(c.file))
		}
	}
	if err == nil {
		err = f.sync()
	}
	if err == nil {
		return nil
	}
	for _, path := range placed {
		_ = os.Remove(path) // One that stays is safe, and the next import finishes it.
	}
	return fault.New(fault.Environment, "The guests' files can't be written", "%w.", err).
		Then("Nothing was imported. Check that %s can be written to and has room, and run again.", f.dir)
}

// finish replaces each unfinished file.
func (f *folder) finish(guests []*candidate) error {
	for _, c := range guests {
		if err := os.Rename(f.spare(c, "finished"), f.path(c.file)); err != nil {
			return fault.New(fault.Environment, "The guests' files can't be written", "%w.", err)
		}
	}
	return f.sync()
}

// removeSpares also removes those of an import that was killed. One that stays does no harm.
func (f *folder) removeSpares() {
	entries, _ := os.ReadDir(f.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), sparePrefix) {
			_ = os.Remove(f.path(entry.Name()))
		}
	}
}

func (f *folder) sync() error {
	dir, err := os.Open(f.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func writeDurably(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Sync(), file.Close())
}
