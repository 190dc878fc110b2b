package lifecycle

import (
	"net/url"
	"slices"
	"strconv"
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
	if options.Has("rootfs") {
		r.keepMountDefaults(options, "rootfs", written.Get("disk"))
	}
	for i, block := range written.Get("mount_point").List() {
		if key := "mp" + strconv.Itoa(i); options.Has(key) && r.config.Get(key) != "" {
			r.keepMountDefaults(options, key, block)
		}
	}
	for key := range options {
		sent := api.Config{key: api.Text(options.Get(key))}
		unknown := guest.UnknownParts(container, key, r.config.Get(key))
		if len(unknown) == 0 || !sameDevice(key, r.config, sent) {
			continue
		}
		lost := guest.LostLimits(r.before, r.after, key, r.config.Get(key))
		unknown = slices.DeleteFunc(unknown, func(part string) bool {
			name, _, _ := strings.Cut(part, "=")
			return slices.Contains(lost, name) || sent.Part(key, name) != "" // A later release may know it.
		})
		options.Set(key, strings.Join(append([]string{sent.Get(key)}, unknown...), ","))
	}
}

// keepMountDefaults leaves unset the parts of a container's root disk or mount that the provider would switch off.
func (r *updater) keepMountDefaults(options url.Values, key string, written guest.Value) {
	parts := slices.DeleteFunc(strings.Split(options.Get(key), ","), func(part string) bool {
		name, _, _ := strings.Cut(part, "=")
		unset := r.config.Part(key, name) == "" && !written.Get(name).Set()
		return unset && (part == "replicate=0" || part == "acl=0") // Both are on unless they are set.
	})
	options.Set(key, strings.Join(parts, ","))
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
