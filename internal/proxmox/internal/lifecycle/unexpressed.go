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

// misread has what the provider reads, and so writes back, for an option that is not set and then means something
// else. With no balloon, a VM has that device; with no cores, a container has all of them.
var misread = map[bool]map[string]string{
	false: {"balloon": "0", "cpu": "qemu64"},
	true:  {"cores": "1", "swap": "0"},
}

// keepUnexpressed amends the options that the provider writes, so that they keep what it knows nothing of.
func (r *updater) keepUnexpressed(options url.Values) {
	container := r.before.Container
	for key, reading := range misread[container] {
		if r.config.Get(key) == "" && strings.TrimPrefix(options.Get(key), "cputype=") == reading {
			options.Del(key)
		}
	}
	if root := options.Get("rootfs"); root != "" {
		// Unset, these two are on as well.
		parts := slices.DeleteFunc(strings.Split(root, ","), func(part string) bool {
			name, value, _ := strings.Cut(part, "=")
			return (name == "replicate" || name == "acl") && value == "0" && r.config.Part("rootfs", name) == ""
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
