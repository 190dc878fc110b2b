package config

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// Remote is a module block whose source is not a local path.
type Remote struct {
	Path    addr.Module
	Source  string
	Version string // the constraints; "" if there are none
	Place   fault.Place
}

// Fetched is where a Remote's files are, or why they are not there.
type Fetched struct {
	Dir         string // absolute, or relative to the root module; it becomes path.module
	Unavailable error  // refuses only a run that needs the module
}

// Fetcher brings a Remote onto the disk. Its error fails the whole load. It returns
// the zero Fetched for a kind of source that it does not know. A nil Fetcher knows none.
type Fetcher func(Remote) (Fetched, error)

// locate sets child's folder, unless it is unavailable, and returns the name under which faults show it.
func (l *loader) locate(child *Module, parentShown string) (shown string, err error) {
	call, parent := child.Call, child.Call.Module
	written, err := l.sources.source(call)
	if err != nil {
		return "", err
	}
	version, err := l.sources.version(call)
	if err != nil {
		return "", err
	}
	source := strings.ReplaceAll(written, `\`, "/")
	if !strings.HasPrefix(source, "./") && !strings.HasPrefix(source, "../") {
		remote := Remote{Path: child.Path, Source: written, Version: version, Place: fault.At(call.Range)}
		return child.Path.String(), l.locateRemote(child, remote)
	}
	if version != "" {
		return "", NeedlessVersion(fault.At(call.version.Range()))
	}
	child.Dir, child.Rel = filepath.Join(parent.Dir, source), path.Join(parent.Rel, source)
	child.mayBeEmpty = true
	return path.Join(parentShown, source), nil
}

func (l *loader) locateRemote(child *Module, remote Remote) (err error) {
	var fetched Fetched
	if l.fetch != nil {
		fetched, err = l.fetch(remote)
	}
	switch {
	case err != nil:
		return err
	case fetched.Unavailable != nil:
		child.Call.Unsupported = fetched.Unavailable
	case fetched.Dir == "":
		child.Call.Unsupported = unsupported(child.Call.Range, "This kind of module source",
			"Use a local path, a git source or a registry.")
	case filepath.IsAbs(fetched.Dir):
		child.Dir, child.Rel = fetched.Dir, filepath.ToSlash(fetched.Dir)
	default:
		child.Dir, child.Rel = filepath.Join(l.config.Root.Dir, fetched.Dir), filepath.ToSlash(fetched.Dir)
	}
	return nil
}

// NeedlessVersion is the fault of a version on a module that no registry serves.
func NeedlessVersion(at fault.Place) error {
	return fault.New(fault.Configuration, "Invalid version", "Only a registry module has one.").In(at).
		Then("Remove it. A git source takes ?ref=TAG.")
}

func (e *sourceEvaluator) version(call *Call) (string, error) {
	if call.version == nil {
		return "", nil
	}
	v, err := e.value(call.version, call.Module)
	if err != nil || v.IsNull() {
		return "", err
	}
	v, err = convert.Convert(v, cty.String)
	if err != nil || v.IsMarked() || !v.IsKnown() {
		return "", fault.Config(call.version.Range(), "Invalid version",
			"It must be text that is known before the plan, and neither sensitive nor ephemeral.")
	}
	return v.AsString(), nil
}
