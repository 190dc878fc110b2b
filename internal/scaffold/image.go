package scaffold

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
)

// downloads are offered beside what the server has.
var downloads = []choice{
	{
		value: "https://cloud-images.ubuntu.com/noble/current/noble-server-cloudimg-amd64.img",
		label: "Ubuntu 24.04", note: "Proxmox downloads it from cloud-images.ubuntu.com",
	},
	{
		value: "https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-generic-amd64.qcow2",
		label: "Debian 12", note: "Proxmox downloads it from cloud.debian.org",
	},
}

var (
	volumeID = regexp.MustCompile(`^([^:/]+):([^/]+)/`)
	// The endings of a URL that the configuration takes, for a VM and for a container.
	diskFile = regexp.MustCompile(`\.(qcow2|img|raw|vmdk)$`)
	archive  = regexp.MustCompile(`\.tar\.(gz|xz|zst)$`)
)

const imageAdvice = "Give --image one of those, or a cloud image's URL. Or leave it out: an entry can name its own."

// source is what guests are made from. The zero source is none.
type source struct {
	image     string // a URL or a volume
	template  int
	container bool
	download  bool
	nodes     []string // those that have the volume; nil if it is no volume, or they are not known
}

// imageChoices are what the server has to make a VM from, and a container.
func (s *setup) imageChoices() (vms, containers []choice) {
	nodes := s.nodes()
	for _, v := range volumesOn(nodes) {
		if strings.Contains(v.name, ":"+containerTemplates+"/") {
			containers = append(containers, choice{value: v.name, note: v.note(nodes, "container template")})
		} else {
			vms = append(vms, choice{value: v.name, note: v.note(nodes, "cloud image")})
		}
	}
	for _, t := range s.cluster.templates {
		vmid := strconv.Itoa(t.vmid)
		label := printable(cmp.Or(t.name, vmid))
		vms = append(vms, choice{value: vmid, label: label, note: "VM template " + vmid + " on " + t.node})
	}
	return vms, containers
}

// offeredImages lists them for a message.
func (s *setup) offeredImages() string {
	var names []string
	for _, c := range slices.Concat(s.imageChoices()) {
		if c.label != "" && c.label != c.value {
			c.value = c.label + " (" + c.value + ")"
		}
		names = append(names, c.value)
	}
	return "The token sees these images and templates: " + listed(names) + "."
}

func (s *setup) chooseImage(ctx context.Context) error {
	if s.Image != "" || s.Asker == nil {
		return s.takeImage(s.Image)
	}
	vms, containers := s.imageChoices()
	choices := slices.Concat(vms, downloads, containers, []choice{{label: "none: each guest names its own"}})
	return s.menu(ctx, "What are they made from? Type a number, or a cloud image's URL.", "Image", choices, s.takeImage)
}

func (s *setup) takeImage(given string) (err error) {
	given = strings.TrimSpace(given)
	switch {
	case given == "":
		s.source = source{}
	case strings.Contains(given, "://"):
		s.source, err = sourceAt(given)
	case volumeID.MatchString(given):
		s.source, err = s.findVolume(given)
	default:
		s.source, err = s.findTemplate(given)
	}
	s.defaults.Image, s.defaults.ContainerImage, s.defaults.Template = s.source.image, "", s.source.template
	if s.source.container {
		s.defaults.Image, s.defaults.ContainerImage = "", s.source.image
	}
	return err
}

func sourceAt(address string) (source, error) {
	invalid := func(detail string) (source, error) {
		// It is not quoted, since it may hold a secret.
		return source{}, fault.New(fault.Request, "Invalid image URL", "%s", detail).
			Then("Give --image a URL such as %s", downloads[0].value)
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Hostname() == "" || strings.Contains(address, " "):
		return invalid("It needs a host, and may hold no space.")
	case !strings.HasPrefix(address, "https://") && !strings.HasPrefix(address, "http://"):
		return invalid("Proxmox downloads only from https:// and http://.")
	case u.User != nil:
		return invalid("It holds a login, which would be written to a file that is meant for git.")
	case strings.HasSuffix(strings.ToLower(u.Path), ".iso"):
		return source{}, installerFault()
	case !diskFile.MatchString(u.Path) && !archive.MatchString(u.Path):
		return invalid("Its file must end in .qcow2, .img, .raw or .vmdk or, for containers, .tar.gz, .tar.xz or .tar.zst.")
	}
	return source{image: address, download: true, container: archive.MatchString(u.Path)}, nil
}

func installerFault() error {
	return fault.New(fault.Request, "The image is no cloud image",
		"Proxmox makes no disk from an ISO, nor from another file in a store's folder iso.").
		Then(`To boot an installer, leave --image out and give the guest's entry iso = "STORE:iso/FILE". ` +
			"For a cloud image, give its URL, or upload it as content for import.")
}

func (s *setup) findVolume(id string) (source, error) {
	parts := volumeID.FindStringSubmatch(id)
	storeName, content := parts[1], parts[2]
	if content == "iso" {
		return source{}, installerFault()
	}
	found := source{image: id, container: content == containerTemplates}
	for _, n := range s.nodes() {
		for _, st := range n.stores {
			// A store that did not answer may have it, and has had its warning.
			if slices.Contains(st.volumes, id) || st.unlisted && st.name == storeName {
				found.nodes = append(found.nodes, n.name)
			}
		}
	}
	if found.nodes == nil {
		hint := fault.Hint(id, values(slices.Concat(s.imageChoices())))
		return source{container: found.container}, fault.New(fault.Request, "No such image", "%q is not on %s.%s %s",
			id, s.place(), hint, s.offeredImages()).Then(imageAdvice)
	}
	return found, nil
}

func (s *setup) findTemplate(given string) (source, error) {
	var names, vmids []string
	var found template
	for _, t := range s.cluster.templates {
		names = append(names, t.name)
		if strconv.Itoa(t.vmid) == given {
			return source{template: t.vmid}, nil
		}
		if strings.EqualFold(t.name, given) {
			vmids = append(vmids, strconv.Itoa(t.vmid))
			found = t
		}
	}
	switch len(vmids) {
	case 0:
		return source{}, fault.New(fault.Request, "No such image", "%q is no URL, no volume and no VM template.%s %s",
			given, fault.Hint(given, names), s.offeredImages()).Then(imageAdvice)
	case 1:
		return source{template: found.vmid}, nil
	}
	return source{}, fault.New(fault.Request, "Several templates have that name", "%q is the name of %s.",
		given, listed(vmids)).Then("Give --image the VMID of one.")
}

// exampleSource is what the example guest is made from: the default, or else something that is sure to work.
func (s *setup) exampleSource() source {
	if s.source.image != "" || s.source.template != 0 {
		return s.source
	}
	return source{image: downloads[0].value, download: true}
}

// chooseImageStore finds the store that a URL is downloaded to. Any will do, so there is no flag for it.
func (s *setup) chooseImageStore(ctx context.Context) error {
	content := cloudImages
	if s.source.container {
		content = containerTemplates
	}
	choices := storeChoices(s.nodes(), content)
	switch {
	case len(choices) == 0:
		s.warnOfNoImageStore(content)
	case len(choices) > 1 && s.source.download && s.Asker != nil:
		return s.choose(ctx, setting{
			question: "Which store keeps the download?", prompt: "Store for images",
			thing: "store for images", choices: choices,
		}, &s.defaults.ImageDatastore)
	default:
		s.defaults.ImageDatastore = choices[0].value
	}
	return nil
}

// warnOfNoImageStore names a store that could take the content, and makes it the default for when it does.
func (s *setup) warnOfNoImageStore(content string) {
	f := fault.New(fault.Remote, "No store takes "+content+" content",
		"Until one does, no guest can be made from an image's URL.")
	// A store that takes any of these keeps files.
	var able []spread[store]
	for _, kind := range []string{"iso", containerTemplates, cloudImages, "snippets", "backup"} {
		able = append(able, storesFor(s.nodes(), kind)...)
	}
	i := slices.IndexFunc(able, func(st spread[store]) bool { return st.first.kind != "pbs" })
	if i < 0 {
		s.warn(f.Then("The token sees no store that keeps files. Grant it Datastore.Audit on one, or add one as root "+
			"on a node: pvesm add dir images --path /var/lib/images --content %s\nThen set image_datastore in %s.",
			content, tfvarsFile))
		return
	}
	st := able[i].first
	s.defaults.ImageDatastore = st.name
	// The option replaces the list, so it must repeat what the store takes now.
	contents := slices.Sorted(slices.Values(append(slices.Clone(st.content), content)))
	s.warn(f.Then("As root on a node, run: pvesm set %s --content %s",
		shellWord(st.name), shellWord(strings.Join(contents, ","))))
}
