package lifecycle

import (
	"net/url"
	"slices"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

// The provider writes a whole block when anything in it changes. On a guest that was made by hand, that
// would change what no plan has shown, since the provider's value has no place for it.

// misread has the options that mean something else when they are unset than the value that the provider
// reads for them, each with its arguments. With no balloon, a VM has that device; with no cores, a container has all.
var misread = map[bool]map[string][]string{
	false: {"balloon": {"memory.floating"}, "cpu": {"cpu.type", "cpu.flags"}},
	true:  {"cores": {"cpu.cores"}, "swap": {"memory.swap"}},
}

// keepUnexpressed amends the options that the provider writes, so that they keep what it knows nothing of.
func (r *updater) keepUnexpressed(options url.Values) {
	container := r.before.Container
	for key, arguments := range misread[container] {
		if r.config.Get(key) == "" && len(options) > 1 && !slices.ContainsFunc(arguments, r.changes) {
			options.Del(key)
		}
	}
	for key := range options {
		sent := api.Config{key: api.Text(options.Get(key))}
		unknown := guest.UnknownParts(container, key, r.config.Get(key))
		if len(unknown) == 0 || !sameDevice(key, r.config, sent) {
			continue
		}
		unknown = slices.DeleteFunc(unknown, func(part string) bool { // A later release may know it.
			name, _, _ := strings.Cut(part, "=")
			return sent.Part(key, name) != ""
		})
		options.Set(key, strings.Join(append([]string{sent.Get(key)}, unknown...), ","))
	}
}

// changes reports whether the update changes an argument in a block. One in a block that is added counts.
func (r *updater) changes(argument string) bool {
	names := strings.Split(argument, ".")
	was, will := r.before.Value.Get(names...), r.after.Value.Get(names...)
	return !slices.Equal(was.Texts(), will.Texts()) || was.Int() != will.Int()
}

// sameDevice reports whether two values of an option are for one volume, card or device of the node.
func sameDevice(key string, has, sent api.Config) bool {
	identity := func(c api.Config) string {
		if guest.IsCard(key) {
			return guest.Configured(api.Ref{}, api.Config{key: c[key]}).Primary().MAC
		}
		return c.Volume(key) + c.Part(key, "host") + c.Part(key, "mapping")
	}
	return slices.Contains([]string{"cpu", "agent", "features"}, key) || identity(has) == identity(sent)
}
