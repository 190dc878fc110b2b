package impact

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
)

// place is one attribute, or one list of blocks, on both sides.
type place struct {
	has, want           guest.Value
	hasBlock, wantBlock guest.Value // those that it lies in
	guest               guest.Value
}

// A mend returns what to plan at a place. Writing that must do to Proxmox just what writing
// the wanted value would, since the provider writes a whole block when anything in it changes.
type mend func(place) cty.Value

var mends = map[string]map[string]mend{
	guest.VMType: {
		"tags":          keepIf(sameTags),
		"started":       offIfTemplate,
		"kvm_arguments": keepIf(sameTrimmed),
		"boot_order":    unsetIfBlank,
		"startup":       unlessClone(dropTrailing(isNoStartup)),
		"smbios":        unlessClone(dropTrailing(saysNothing)),
		"audio_device":  unlessClone(dropTrailing(isDisabled)),
		"hostpci":       inSlotOrder,
		"watchdog":      keepIf(bothDisabled),

		"disk.ssd":      keepIf(busLacks("virtio")),
		"disk.iothread": keepIf(busLacks("sata", "ide")),
		"disk.speed":    dropTrailing(saysNothing),

		"network_device":             dropTrailing(isDisabled),
		"network_device.mac_address": mendMAC,

		"initialization.file_format":           unsetIfRaw,
		"initialization.dns":                   dropTrailing(saysNothing),
		"initialization.dns.domain":            keepIf(sameTrimmed),
		"initialization.ip_config":             dropTrailing(saysNothing),
		"initialization.ip_config.ipv4":        dropTrailing(saysNothing),
		"initialization.ip_config.ipv6":        dropTrailing(saysNothing),
		"initialization.user_account":          dropTrailing(saysNothing),
		"initialization.user_account.keys":     keepIf(sameKeys),
		"initialization.user_account.username": keepIf(sameTrimmed),
	},
	guest.ContainerType: {
		"tags":                          keepIf(sameTags),
		"startup":                       unlessClone(dropTrailing(isNoStartup)),
		"mount_point.size":              keepIf(sameSize),
		"network_interface.mac_address": mendMAC,
		"initialization.ip_config":      unlessClone(dropTrailing(saysNothing)),
		"initialization.ip_config.ipv4": dropTrailing(saysNothing),
		"initialization.ip_config.ipv6": dropTrailing(saysNothing),
	},
}

// keepIf takes what the guest has where the two sides mean the same.
func keepIf(same func(place) bool) mend {
	return func(p place) cty.Value {
		if p.has.Set() && p.want.Set() && same(p) {
			return p.has.Cty()
		}
		return p.want.Cty()
	}
}

// offIfTemplate drops a template's wish to be started. The provider would plan to learn its addresses on every run.
func offIfTemplate(p place) cty.Value {
	if p.hasBlock.Get("template").Bool() && p.wantBlock.Get("template").Bool() && !p.has.Bool() {
		return cty.False
	}
	return p.want.Cty()
}

func sameTags(p place) bool { return slices.Equal(stored(p.want.Texts()), stored(p.has.Texts())) }

// stored returns tags as Proxmox keeps them.
func stored(tags []string) []string {
	isSeparator := func(r rune) bool { return strings.ContainsRune(";, ", r) }
	words := strings.FieldsFunc(strings.ToLower(strings.Join(tags, ";")), isSeparator)
	return slices.Compact(slices.Sorted(slices.Values(words)))
}

// sameKeys goes by lines: the provider joins the keys into one text, and splits that anew when it reads.
func sameKeys(p place) bool { return slices.Equal(lines(p.want.Texts()), lines(p.has.Texts())) }

func lines(texts []string) (all []string) {
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		if line = strings.TrimSpace(line); line != "" {
			all = append(all, line)
		}
	}
	return all
}

// sameTrimmed is for an option that Proxmox trims when it reads the guest's file. It keeps one that is all spaces.
func sameTrimmed(p place) bool {
	return p.has.Text() != "" && p.has.Text() == strings.TrimSpace(p.want.Text())
}

// sameSize is for a size that Proxmox gives in the largest unit that fits, such as 1T for 1024G.
func sameSize(p place) bool {
	has := sizeInBytes(p.has.Text())
	return has > 0 && has == sizeInBytes(p.want.Text())
}

func sizeInBytes(size string) float64 {
	digits := strings.TrimRight(size, "KMGT")
	n, _ := strconv.ParseFloat(digits, 64) // 0 for what is no size
	return n * map[string]float64{"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}[size[len(digits):]]
}

// busLacks is for a disk option that the provider leaves out on some buses, where Proxmox has no such option.
func busLacks(buses ...string) func(place) bool {
	return func(p place) bool {
		bus := strings.TrimRight(p.wantBlock.Get("interface").Text(), "0123456789")
		return p.want.Bool() && slices.Contains(buses, bus)
	}
}

func bothDisabled(p place) bool {
	return len(p.has.List()) > 0 && len(p.want.List()) > 0 &&
		!p.has.Get("enabled").Bool() && !p.want.Get("enabled").Bool()
}

// unsetIfBlank is for an attribute that Proxmox fills in, and that the provider can't empty.
func unsetIfBlank(p place) cty.Value {
	if blank(p.want) {
		return cty.NullVal(p.want.Cty().Type())
	}
	return p.want.Cty()
}

func mendMAC(p place) cty.Value {
	if p.want.Text() != "" && strings.EqualFold(p.has.Text(), p.want.Text()) {
		return p.has.Cty()
	}
	return unsetIfBlank(p)
}

// unsetIfRaw leaves a cloud-init drive as raw as it is. The provider
// reads its format from the ending of its name, which it has only on a file store.
func unsetIfRaw(p place) cty.Value {
	store := p.wantBlock.Get("datastore_id")
	stays := !store.Unknown() && p.hasBlock.Get("datastore_id").Text() == cmp.Or(store.Text(), "local-lvm")
	if stays && p.want.Text() == "raw" && p.has.Text() == "" {
		return cty.NullVal(cty.String)
	}
	return p.want.Cty()
}

// inSlotOrder is for blocks that name their slots, and that are read in the order of those.
func inSlotOrder(p place) cty.Value {
	position := func(block cty.Value) int {
		slot := guest.Of(block).Get("device").Text()
		return slices.IndexFunc(p.has.List(), func(has guest.Value) bool { return has.Get("device").Text() == slot })
	}
	if len(p.want.List()) < 2 {
		return p.want.Cty()
	}
	list := p.want.Cty().AsValueSlice()
	slices.SortStableFunc(list, func(a, b cty.Value) int { return cmp.Compare(position(a), position(b)) })
	if position(list[0]) < 0 { // one is new, so they change anyway
		return p.want.Cty()
	}
	return cty.ListVal(list)
}

// dropTrailing leaves out the last blocks, where the guest has none and nothing would be written for them.
// One that is followed by another stays, since its place in the list numbers the rest.
func dropTrailing(unwritten func(guest.Value) bool) mend {
	return func(p place) cty.Value {
		list := p.want.List()
		count := len(list)
		for count > len(p.has.List()) && unwritten(list[count-1]) {
			count--
		}
		switch count {
		case len(list):
			return p.want.Cty()
		case 0:
			return cty.ListValEmpty(p.want.Cty().Type().ElementType())
		}
		return cty.ListVal(p.want.Cty().AsValueSlice()[:count])
	}
}

// unlessClone spares a clone, whose value may lack a block that it has inherited. There an empty one removes that.
func unlessClone(inner mend) mend {
	return func(p place) cty.Value {
		if len(p.guest.Get("clone").List()) > 0 {
			return p.want.Cty()
		}
		return inner(p)
	}
}

func isDisabled(block guest.Value) bool { return !block.Get("enabled").BoolOr(true) }

// saysNothing reports whether a value is blank, or holds only what is.
func saysNothing(v guest.Value) bool {
	if parts := v.List(); len(parts) > 0 {
		return !slices.ContainsFunc(parts, func(part guest.Value) bool { return !saysNothing(part) })
	}
	return blank(v)
}

// isNoStartup knows that -1 is the provider's word for none, and 0 a value.
func isNoStartup(block guest.Value) bool {
	return !slices.ContainsFunc(block.List(), func(v guest.Value) bool { return v.Set() && v.Int() >= 0 })
}

// withHostname keeps the name of a container whose configuration gives it none. Proxmox refuses a blank one.
func withHostname(was guest.Value, config cty.Value) cty.Value {
	has, want := was.Get("initialization"), guest.Of(config).Get("initialization")
	if blank(has.Get("hostname")) || want.Unknown() || !blank(want.Get("hostname")) {
		return config
	}
	block := map[string]cty.Value{}
	for _, name := range has.List()[0].Names() {
		switch v := has.Get(name).Cty(); {
		case len(want.List()) > 0:
			block[name] = want.Get(name).Cty()
		case isBlocks(v):
			block[name] = cty.ListValEmpty(v.Type().ElementType())
		default:
			block[name] = cty.NullVal(v.Type())
		}
	}
	block["hostname"] = has.Get("hostname").Cty()
	attributes := config.AsValueMap()
	attributes["initialization"] = cty.ListVal([]cty.Value{cty.ObjectVal(block)})
	return cty.ObjectVal(attributes)
}
