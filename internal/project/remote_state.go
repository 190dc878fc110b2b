package project

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/addr"
)

// remoteState answers a terraform_remote_state. It takes no lock on that state, and writes nothing there.
func (p *Project) remoteState(ctx context.Context, at addr.Instance, arguments cty.Value) (cty.Value, error) {
	fields := arguments.AsValueMap()
	b := store.Backend{Type: fields["backend"].AsString(), Arguments: members(fields["config"]), Dir: p.Config.Root.Dir}
	if workspace := fields["workspace"]; !workspace.IsNull() {
		b.Workspace = workspace.AsString()
	}
	other, err := p.readOtherState(ctx, b, encryptionName(at))
	if err != nil {
		return cty.NilVal, err
	}
	outputs := members(fields["defaults"])
	// tofu hands a sensitive output on unmarked, and a mark would alter what is stored.
	p.Secrets.LearnRemote(at, other)
	for name, output := range other.Outputs() {
		outputs[name] = output.Value
	}
	fields["outputs"] = cty.ObjectVal(outputs)
	return cty.ObjectVal(fields), nil
}

func (p *Project) readOtherState(ctx context.Context, b store.Backend, name string) (*state.State, error) {
	place, err := store.Locate(b)
	if err != nil {
		return nil, err
	}
	p.Masker.Add(place.Secrets()...)
	if sameFile(place, p.Location) { // Outside Linux, closing it would drop our lock.
		return nil, fault.New(fault.Configuration, "Not supported",
			"%s is this configuration's own state file.", place).Then("Refer to the values themselves.")
	}
	s, err := seal.Remote(p.Config.Root.Encryption, name, p.staticContext)
	if err != nil {
		return nil, err
	}
	p.Masker.Add(s.Secrets()...)
	other, err := ledger.Peek(ctx, ledger.Options{Location: place, Seal: s, LocalDir: p.Request.LocalStateDir})
	if err != nil {
		return nil, unreadableRemote(err, place, name)
	}
	if other.Lineage == "" && len(other.Outputs()) == 0 {
		return nil, fault.New(fault.State, "No remote state", "%s holds no state.", place).
			Then("Apply the other configuration first, or correct this data source's config and workspace.")
	}
	return other, nil
}

// unreadableRemote replaces advice that is meant for the run's own state.
func unreadableRemote(err error, place store.Location, name string) error {
	const summary = "Unreadable remote state"
	if errors.Is(err, seal.ErrNotSet) || errors.Is(err, seal.ErrNoMethod) || errors.Is(err, seal.ErrWrongKey) {
		return fault.New(fault.Configuration, summary,
			"The state in %s is encrypted, and no method that is named for it opens it.", place).
			Then("In the encryption settings, name the method that sealed it under remote_state_data_sources, "+
				"as default or as remote_state_data_source %q.", name)
	}
	return fault.New(fault.State, summary, "%s", fault.All(err)[0].Detail).
		Then("Check this data source's config, its method under remote_state_data_sources, " +
			"and that the other configuration can read its state.")
}

// encryptionName returns what the encryption settings call a data source: net for
// data.terraform_remote_state.net, and site.net[0] for its first instance in module.site.
func encryptionName(at addr.Instance) string {
	return strings.TrimPrefix(strings.Replace(at.String(), "data."+at.Resource.Type+".", "", 1), "module.")
}

// RemoteSecrets returns the parts of a stored terraform_remote_state that may hold a secret.
// The state does not say which do.
func RemoteSecrets(o *state.Object) []cty.Path {
	if o.Provider.Provider != addr.Builtin || o.Addr.Resource.Mode != addr.Data {
		return nil
	}
	return []cty.Path{cty.GetAttrPath("config"), cty.GetAttrPath("outputs")}
}

func members(object cty.Value) map[string]cty.Value {
	if object.IsNull() || object.LengthInt() == 0 {
		return map[string]cty.Value{}
	}
	return object.AsValueMap()
}

func sameFile(a, b store.Location) bool {
	stat := func(place store.Location) os.FileInfo {
		file, _ := place.(store.File)
		info, _ := os.Stat(string(file)) // What is no file is not the same as any.
		return info
	}
	return os.SameFile(stat(a), stat(b))
}
