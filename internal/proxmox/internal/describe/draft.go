package describe

import (
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/schema"
)

// Draft is a guest's block while it is being worked out.
type Draft struct {
	source   Source
	schema   *schema.Block
	defaults cty.Value
	value    cty.Value // as the provider has read it

	omitted []cty.Path
	ignored []ignored
	notes   []string
}

// ignored is one entry of ignore_changes.
type ignored struct {
	path cty.Path
	why  string
}

var namesSecret = regexp.MustCompile(`(?i)passw|secret|token`)

// NewDraft returns the draft for a guest that the provider has read as value.
// isSecret reports whether a text holds a secret that the run knows.
func NewDraft(b *schema.Block, defaults, value cty.Value, s Source, isSecret func(string) bool) *Draft {
	d := &Draft{source: s, schema: b, defaults: defaults, value: value, notes: leftAlone(s)}
	if s.HA {
		d.ignore(cty.GetAttrPath("node_name"), "The HA manager decides where it runs.")
	}
	if s.Container {
		d.adjustContainer()
	} else {
		d.adjustVM()
	}
	for _, name := range []string{"description", "kvm_arguments"} {
		text := guest.Of(value).Get(name).Text()
		if isSecret(text) || name == "kvm_arguments" && namesSecret.MatchString(text) {
			d.withhold(name)
		}
	}
	return d
}

func (d *Draft) adjustVM() {
	read := guest.Of(d.value)
	if len(read.Get("cdrom").List()) > 0 && len(d.source.cds()) == 0 {
		d.leaveOut(cty.GetAttrPath("cdrom"), "The provider takes whatever is at ide3 for a CD drive, and would empty it.")
	}
	d.holdSlots("usb", "usb")
	d.holdSlots("virtiofs", "virtiofs")
}

func (d *Draft) adjustContainer() {
	read := guest.Of(d.value)
	d.ignore(cty.GetAttrPath("node_name"), "The provider can't move a container, and would replace it.")
	if len(read.Get("operating_system").List()) > 0 {
		d.ignore(cty.GetAttrPath("operating_system").IndexInt(0).GetAttr("template_file_id"),
			"Proxmox does not record the template, and the provider would replace the container for one.")
	}
	if len(read.Get("environment_variables").List()) > 0 {
		d.withhold("environment_variables")
	}
	d.holdSlots("mp", "mount_point")
	for i, mount := range read.Get("mount_point").List() {
		if mount.Get("size").Text() != "" {
			d.ignore(cty.GetAttrPath("mount_point").IndexInt(i).GetAttr("size"),
				"Grow a mount in Proxmox. The provider would replace the container for another size.")
		}
	}
	d.holdSlots("dev", "device_passthrough")
	switch {
	case d.source.hasGap("net"):
		d.holdCards("The provider does not read the gap among the net slots, so an edit would move the cards.")
	case d.source.mispairsAddresses():
		d.holdCards("The provider skips a card with no address when it reads, so an edit would move the addresses.")
	}
}

// holdCards keeps an edit from a container's cards and their addresses, which the provider writes together.
func (d *Draft) holdCards(why string) {
	d.ignore(cty.GetAttrPath("network_interface"), why)
	d.ignore(cty.GetAttrPath("initialization").IndexInt(0).GetAttr("ip_config"), why)
	d.noteHeld("net")
}

func (d *Draft) noteHeld(option string) {
	d.notes = append(d.notes, strings.Join(d.source.keys(option), ", ")+
		": edit these in Proxmox, since the provider would mix up their slots")
}

// mispairsAddresses reports whether a container's card with no address comes before one that has any.
func (s Source) mispairsAddresses() bool {
	skipped := false
	for _, key := range s.keys("net") {
		addressed := slices.ContainsFunc([]string{"ip", "ip6", "gw", "gw6"}, func(part string) bool {
			return s.Options.Part(key, part) != ""
		})
		if addressed && skipped {
			return true
		}
		skipped = skipped || !addressed
	}
	return false
}

// holdSlots keeps an edit from blocks that the provider numbers by their places, where Proxmox has other numbers.
func (d *Draft) holdSlots(option, name string) {
	if d.source.hasGap(option) && len(guest.Of(d.value).Get(name).List()) > 0 {
		d.ignore(cty.GetAttrPath(name),
			"The provider does not read the gap among the "+option+" slots, so an edit would go to the wrong ones.")
		d.noteHeld(option)
	}
}

func (d *Draft) withhold(name string) {
	d.leaveOut(cty.GetAttrPath(name), "It may hold a secret, so it is not written here.")
	d.notes = append(d.notes, name+": may hold a secret")
}

func (d *Draft) leaveOut(path cty.Path, why string) {
	d.omitted = append(d.omitted, path)
	d.ignore(path, why)
}

func (d *Draft) ignore(path cty.Path, why string) {
	if !slices.ContainsFunc(d.ignored, func(other ignored) bool { return path.HasPrefix(other.path) }) {
		d.ignored = append(d.ignored, ignored{path, why})
	}
}

func (d *Draft) omits(path cty.Path) bool { return slices.ContainsFunc(d.omitted, path.Equals) }

// Refused takes out an argument that the provider has read itself, and refuses. It reports whether it could.
func (d *Draft) Refused(path cty.Path) bool {
	path = argumentOf(path)
	if len(path) == 0 {
		return false
	}
	if d.omits(path) {
		return true
	}
	read, err := path.Apply(d.value)
	if err != nil {
		return false
	}
	d.omitted = append(d.omitted, path)
	if a := d.schema.Attributes[change.Format(path)]; a == nil || !a.Computed { // A computed one stays by itself.
		d.ignore(path, "The provider refuses the value that it reads here. Remove this line to set another.")
	}
	state := "has a value that the provider refuses"
	if isZero(read) {
		state = "is not set in Proxmox, which the provider can't express"
	}
	d.notes = append(d.notes, change.Format(path)+": "+state)
	return true
}

// Unsettled ignores an argument that the provider would change, although it is written just as it was read.
// It reports false for any other, since that would hide a fault of the draft's.
func (d *Draft) Unsettled(path cty.Path, written cty.Value) bool {
	read, readErr := path.Apply(d.value)
	own, ownErr := path.Apply(written)
	if readErr != nil || ownErr != nil || read.Type() != cty.String || read.IsNull() || own.IsNull() {
		return false
	}
	if !sameText(read.AsString(), own.AsString()) {
		return false
	}
	d.ignore(path, "The provider would write this otherwise than it reads it.")
	d.notes = append(d.notes, change.Format(path)+": the provider can't write it as it is")
	return true
}

// argumentOf returns a path up to its last name: the list, for one of its elements.
func argumentOf(path cty.Path) cty.Path {
	for len(path) > 0 {
		if _, named := path[len(path)-1].(cty.GetAttrStep); named {
			break
		}
		path = path[:len(path)-1]
	}
	return path
}

// LeftAlone names what the guest has, and its block does not manage.
func (d *Draft) LeftAlone() []string { return d.notes }
