package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
)

// call is a request as Proxmox will read it.
type call struct {
	method string
	path   string // unescaped, with no empty part
	params url.Values
}

// pathOf reads a path as Proxmox does, which unescapes it first and skips empty parts.
func pathOf(r *api.Request) string {
	path, err := url.PathUnescape(r.Path)
	if err != nil {
		path = r.Path
	}
	return "/" + strings.Join(strings.FieldsFunc(path, func(r rune) bool { return r == '/' }), "/")
}

// parse takes the parameters from the query and from the body, be that a form or JSON.
func parse(r *api.Request) (call, error) {
	params, queryErr := url.ParseQuery(r.Query)
	c := call{method: r.Method, path: pathOf(r), params: params}
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		form, err := url.ParseQuery(string(r.Body))
		for name, values := range form {
			params[name] = append(params[name], values...)
		}
		return c, errors.Join(queryErr, err)
	}
	var fields map[string]api.Text
	err := json.Unmarshal(r.Body, &fields)
	for name, value := range fields {
		params.Add(name, string(value))
	}
	return c, errors.Join(queryErr, err)
}

// list returns the entries of a parameter that holds a list.
func (c call) list(name string) []string {
	isSeparator := func(r rune) bool { return strings.ContainsRune(",; \x00", r) }
	return strings.FieldsFunc(strings.Join(c.params[name], ","), isSeparator)
}

func (c call) flag(name string) bool {
	return slices.ContainsFunc(c.list(name), func(value string) bool {
		return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(value))
	})
}

func (c call) number(name string) int {
	n, _ := strconv.Atoi(c.params.Get(name))
	return n
}

var (
	agentQuery = regexp.MustCompile(
		`^/nodes/[^/]+/qemu/\d+/agent/(ping|info|get-[a-z-]+|network-get-interfaces|fsfreeze-status)$`)
	upload = regexp.MustCompile(`^/nodes/[^/]+/storage/[^/]+/upload$`)

	guestRoute  = regexp.MustCompile(`^/nodes/([^/]+)/(qemu|lxc)(?:/(\d+))?(?:/(.+))?$`)
	haRoute     = regexp.MustCompile(`^/cluster/ha/resources(?:/([^/]+))?(?:/(.+))?$`)
	volumeRoute = regexp.MustCompile(`^/nodes/[^/]+/storage/([^/]+)/content/(.+)$`)
	bulkRoute   = regexp.MustCompile(`^/(nodes/[^/]+/(status|(start|stop|suspend|migrate)all)|cluster/bulk-action/.+)$`)
	rollback    = regexp.MustCompile(`^snapshot/[^/]+/rollback$`)
	// guestVolume matches the name of a guest's volume. Before it may come its folder, and a linked clone's base.
	guestVolume = regexp.MustCompile(`(?:^|:)(?:\d+/|base[^/]+/)*(?:vm|subvol|base|basevol)-(\d+)-([^/]+)$`)
)

func isAgentQuery(r *api.Request) bool { return agentQuery.MatchString(r.Path) }

func isUpload(r *api.Request) bool { return r.Method == http.MethodPost && upload.MatchString(r.Path) }

func isRead(r *api.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead ||
		r.Method == http.MethodPost && (isAgentQuery(r) || r.Path == api.LoginPath)
}

// deeds returns what a write would do to guests, as far as the write alone tells.
func (c call) deeds() []deed {
	if m := guestRoute.FindStringSubmatch(c.path); m != nil {
		vmid, _ := strconv.Atoi(m[3])
		return c.guestDeeds(api.Ref{Node: m[1], VMID: vmid, Container: m[2] == "lxc"}, m[4])
	}
	if m := haRoute.FindStringSubmatch(c.path); m != nil {
		return c.haDeeds(cmp.Or(m[1], c.params.Get("sid")), m[2])
	}
	if m := volumeRoute.FindStringSubmatch(c.path); m != nil && c.method == http.MethodDelete {
		return volumeDeeds(m[1], m[2])
	}
	if bulkRoute.MatchString(c.path) {
		return []deed{{kind: sweep}}
	}
	return nil
}

// powerCalls gives the kind of each call under status, and of each command to a guest's agent that is like one.
var powerCalls = map[string]kind{
	"start": start, "resume": start, "reboot": reboot, "reset": reboot,
	"shutdown": stop, "stop": stop, "suspend": stop, "suspend-disk": stop, "suspend-ram": stop, "suspend-hybrid": stop,
}

func (c call) guestDeeds(guest api.Ref, route string) []deed {
	one := func(k kind, subject string) []deed { return []deed{{kind: k, guest: guest, subject: subject}} }
	folder, verb, _ := strings.Cut(route, "/")
	switch {
	case guest.VMID == 0:
		guest.VMID = c.number("vmid")
		if c.flag("force") { // a restore, over whatever has that VMID
			return one(destroy, "")
		}
		return one(bear, "")
	case route == "" && c.method == http.MethodDelete:
		return one(destroy, "")
	case route == "clone":
		guest.VMID = c.number("newid")
		return one(bear, "")
	case folder == "status" || folder == "agent":
		if k, ok := powerCalls[cmp.Or(verb, c.params.Get("command"))]; ok {
			return one(k, "")
		}
	case route == "migrate" && c.flag("restart"):
		return append(one(migrate, c.params.Get("target")), one(reboot, "")...)
	case route == "migrate":
		return one(migrate, c.params.Get("target"))
	case route == "remote_migrate":
		return one(migrate, "another cluster")
	case rollback.MatchString(route):
		return one(revert, "")
	default:
		return c.diskDeeds(guest, route)
	}
	return nil
}

// haDeeds covers the HA manager, which starts, stops and migrates guests on request.
func (c call) haDeeds(sid, route string) []deed {
	_, id, prefixed := strings.Cut(sid, ":")
	if !prefixed {
		id = sid
	}
	vmid, _ := strconv.Atoi(id)
	d := deed{guest: api.Ref{VMID: vmid}, byHA: true}
	switch state := c.params.Get("state"); {
	case route == "migrate" || route == "relocate":
		d.kind, d.subject = migrate, c.params.Get("node")
		if route == "relocate" { // it stops the guest for the move
			return []deed{d, {kind: reboot, guest: d.guest}}
		}
	case state == "stopped" || state == "disabled":
		d.kind = stop
	case state == "started" || state == "enabled" || state == "" && c.method == http.MethodPost:
		d.kind = start
	default:
		return nil
	}
	return []deed{d}
}

func volumeDeeds(store, volume string) []deed {
	m := guestVolume.FindStringSubmatch(volume)
	if m == nil || strings.HasPrefix(m[2], "cloudinit") {
		return nil
	}
	vmid, _ := strconv.Atoi(m[1])
	id := fmt.Sprintf("%s:%s", store, strings.TrimPrefix(volume, store+":"))
	return []deed{{kind: erase, guest: api.Ref{VMID: vmid}, subject: id}}
}
