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

// misreading is what the provider reads, and so writes back, for an option that is not set.
type misreading struct{ option, value, block, argument string }

// misreadings are those that mean something else than no value does, for VMs and for containers.
// With no balloon, a VM has that device; with no cores, a container has all of them.
var misreadings = map[bool][]misreading{
	false: {{"balloon", "0", "memory", "floating"}, {"cpu", "qemu64", "cpu", "type"}},
	true:  {{"cores", "1", "cpu", "cores"}, {"swap", "0", "memory", "swap"}},
}

// keepUnexpressed amends the options that the provider writes, so that they keep what the configuration does not say.
func (r *updater) keepUnexpressed(options url.Values) {
	container, written := r.before.Container, guest.Of(r.step.Config)
	for _, m := range misreadings[container] {
		unset := r.config.Get(m.option) == "" && !written.Get(m.block, m.argument).Set()
		if unset && strings.TrimPrefix(options.Get(m.option), "cputype=") == m.value {
			options.Del(m.option)
		}
	}
	if root := options.Get("rootfs"); root != "" {
		parts := slices.DeleteFunc(strings.Split(root, ","), func(part string) bool {
			name, _, _ := strings.Cut(part, "=")
			unset := r.config.Part("rootfs", name) == "" && !written.Get("disk", name).Set()
			return unset && (part == "replicate=0" || part == "acl=0") // Both are on unless they are set.
		})
		options.Set("rootfs", strings.Join(parts, ","))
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
