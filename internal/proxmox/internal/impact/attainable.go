package impact

import (
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
)

// unsent gives the disk option that the provider leaves out on each bus, where Proxmox has no such option.
var unsent = map[string]string{"virtio": "ssd", "sata": "iothread", "ide": "iothread"}

// Attainable returns a guest's configuration, but with what the guest has
// wherever it is already as near as Proxmox lets it come: tags in lower case,
// a disk without the option that its bus lacks, and a raw cloud-init drive whose name
// does not say so. Otherwise every run would plan and write the same change again.
func Attainable(prior, config cty.Value) cty.Value {
	was, want := guest.Of(prior), guest.Of(config)
	if !was.Set() || !want.Set() {
		return config
	}
	attributes := config.AsValueMap()
	if tags := want.Get("tags"); tags.Set() && tags.Cty().IsWhollyKnown() && was.Get("tags").Set() &&
		slices.Equal(stored(tags.Texts()), was.Get("tags").Texts()) {
		attributes["tags"] = was.Get("tags").Cty()
	}
	var disks []cty.Value
	for _, disk := range want.Get("disk").List() {
		disks = append(disks, attainableDisk(was, disk))
	}
	if len(disks) > 0 {
		attributes["disk"] = cty.ListVal(disks)
	}
	if has, drive := was.Get("initialization"), want.Get("initialization"); isRawUnsaid(has, drive) {
		block := drive.List()[0].Cty().AsValueMap()
		block["file_format"] = cty.NullVal(cty.String)
		attributes["initialization"] = cty.ListVal([]cty.Value{cty.ObjectVal(block)})
	}
	return cty.ObjectVal(attributes)
}

// isRawUnsaid reports whether a cloud-init drive is to stay as raw as it is. The provider
// reads its format from the ending of its name, which it has only on a file store.
func isRawUnsaid(has, want guest.Value) bool {
	store := has.Get("datastore_id").Text()
	return want.Get("file_format").Text() == "raw" && has.Get("file_format").Text() == "" &&
		store != "" && store == want.Get("datastore_id").Text()
}

// stored returns tags as Proxmox keeps them.
func stored(tags []string) []string {
	isSeparator := func(r rune) bool { return strings.ContainsRune(";, ", r) }
	words := strings.FieldsFunc(strings.ToLower(strings.Join(tags, ";")), isSeparator)
	return slices.Compact(slices.Sorted(slices.Values(words)))
}

func attainableDisk(vm, disk guest.Value) cty.Value {
	iface := disk.Get("interface").Text()
	option := unsent[strings.TrimRight(iface, "0123456789")]
	for _, was := range vm.Get("disk").List() {
		if option != "" && was.Get("interface").Text() == iface && disk.Get(option).Bool() {
			attributes := disk.Cty().AsValueMap()
			attributes[option] = was.Get(option).Cty()
			return cty.ObjectVal(attributes)
		}
	}
	return disk.Cty()
}
