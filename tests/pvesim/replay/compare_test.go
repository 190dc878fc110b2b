package replay_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// view says what counts in the answer to a GET. Names are separated by spaces, and a.b is b within a.
type view struct {
	path  string // a regular expression
	key   string // for a list: the field that tells its rows apart. Their order never counts
	equal string // fields that must have the same value
	typed string // fields that, if Proxmox sent them, must have the same JSON type
	keep  func(row any) bool
	other func(*comparison, any, any) // for an answer that the above can't describe
}

const (
	node  = `/nodes/[^/]+`
	vm    = node + `/qemu/\d+`
	store = node + `/storage/[^/]+`

	storeEqual = "type content shared active enabled"
	storeTyped = "total used avail"
)

var views = []view{
	{path: `(` + node + `)?/version`, typed: "version release repoid"},
	{path: `/access/permissions`, other: (*comparison).privileges},
	{path: `/cluster/nextid`, other: func(c *comparison, want, got any) { c.same("id", want, got) }},
	// A guest's name and status are left out, as they reach this list seconds late.
	{path: `/cluster/resources`, key: "id", equal: "type node vmid storage", typed: "status"},
	{path: `/pools`, key: "poolid"},
	{path: `/nodes`, key: "node", equal: "status maxcpu", typed: "maxmem mem cpu uptime"},
	{path: node + `/status`, equal: "cpuinfo.cpus", typed: "memory.total memory.used memory.free"},
	{path: node + `/network`, key: "iface", equal: "active", keep: isBridge},
	{path: node + `/storage`, key: "storage", equal: storeEqual, typed: storeTyped},
	{path: store + `/status`, equal: storeEqual, typed: storeTyped},
	{path: store + `/content`, key: "volid", equal: "content format size vmid"},
	{path: store + `/content/.+`, equal: "format size", typed: "path used"},
	{path: node + `/tasks`, other: (*comparison).tasks},
	{path: node + `/tasks/[^/]+/status`, equal: "exitstatus status type id", typed: "upid node starttime"},
	{path: node + `/tasks/[^/]+/log`, typed: "0.n 0.t"},
	{path: node + `/(qemu|lxc)`, key: "vmid", equal: "name status tags lock template", typed: "pid uptime"},
	{path: vm + `(/snapshot/[^/]+)?/config`, other: (*comparison).options},
	{path: vm + `/pending`, key: "key", equal: "value pending delete", keep: isWaiting},
	{path: vm + `/cloudinit`, key: "key", equal: "value pending delete"},
	{path: vm + `/status/current`, equal: "vmid name status tags lock template ha.managed",
		typed: "qmpstatus pid uptime agent cpus maxmem"},
	{path: vm + `/snapshot`, key: "name", equal: "parent vmstate", typed: "description snaptime"},
	{path: vm + `/feature`, equal: "hasFeature"},
	{path: vm + `/agent/network-get-interfaces`, typed: "result.0.name result.0.hardware-address result.0.ip-addresses"},
}

func isBridge(row any) bool { return lookUp(row, "type") == "bridge" }

func isWaiting(row any) bool {
	return lookUp(row, "pending") != absent || lookUp(row, "delete") != absent
}

// absent stands for a field that is not there, which null does not.
const absent = "(absent)"

// lookUp follows a name such as memory.total, in which 0 is a list's first row.
func lookUp(value any, name string) any {
	for step := range strings.SplitSeq(name, ".") {
		if list, _ := value.([]any); step == "0" && len(list) > 0 {
			value = list[0]
			continue
		}
		fields, _ := value.(map[string]any)
		value = orAbsent(fields, step)
	}
	return value
}

func orAbsent(fields map[string]any, name string) any {
	if value, found := fields[name]; found {
		return value
	}
	return absent
}

var (
	// randomID matches a MAC, a UUID or a digest.
	randomID = regexp.MustCompile(`\b(?:[[:xdigit:]]{2}(?::[[:xdigit:]]{2}){5}|` +
		`[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{40})\b`)
	perlPlace  = regexp.MustCompile(` at /\S+ line \d+\.?`)
	hostPath   = regexp.MustCompile(`'/[^']*'`)
	hostsWords = regexp.MustCompile(`(zfs error|failed to get address info).*`)
)

// aboutTheRequest strips from a message what it says of the host.
func aboutTheRequest(message any) string {
	text := perlPlace.ReplaceAllString(fmt.Sprint(message), "")
	text = hostPath.ReplaceAllString(text, "'PATH'")
	return strings.TrimSpace(hostsWords.ReplaceAllString(text, "$1"))
}

// canonical is a value as JSON, so that 1 and "1" differ, with each random id cut down to its length.
func canonical(value any) string {
	if text, isText := value.(string); isText {
		value = randomID.ReplaceAllStringFunc(text, func(id string) string { return fmt.Sprintf("(id of %d)", len(id)) })
	}
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}

func typeOf(value any) string {
	if value == absent {
		return absent
	}
	return fmt.Sprintf("%T", value)
}

// comparison gathers the differences of one answer.
type comparison struct{ differences []string }

func (c *comparison) same(what string, want, got any) {
	if want, got := canonical(want), canonical(got); want != got {
		c.differences = append(c.differences, fmt.Sprintf("%s\n  Proxmox:   %s\n  simulator: %s", what, want, got))
	}
}

func compare(e entry, got answer) []string {
	c := &comparison{}
	switch {
	case e.Status != got.Status:
		c.same("status", e.summary(), got.summary())
	case e.Status != http.StatusOK:
		c.same("reason", aboutTheRequest(e.Reason), aboutTheRequest(got.Reason))
		eachField(lookUp(e.Body, "errors"), lookUp(got.Body, "errors"), func(name string, want, got any) {
			c.same("errors."+name, aboutTheRequest(want), aboutTheRequest(got))
		})
	case e.Method != http.MethodGet:
		c.same("data", e.outcome(), got.outcome())
	default:
		c.read(e.Path, e.data(), got.data())
	}
	return c.differences
}

func (a answer) summary() string {
	return fmt.Sprint(a.Status, " ", a.Reason, " ", lookUp(a.Body, "errors"))
}

func (a answer) outcome() string {
	if a.upid() != "" {
		return "a task"
	}
	return typeOf(a.data())
}

func (c *comparison) read(path string, want, got any) {
	at := slices.IndexFunc(views, func(v view) bool { return regexp.MustCompile("^" + v.path + "$").MatchString(path) })
	switch {
	case at < 0:
		c.differences = append(c.differences, "nothing says how to compare this route. Add it to views")
	case typeOf(want) != typeOf(got):
		c.same("type of data", typeOf(want), typeOf(got))
	case views[at].other != nil:
		views[at].other(c, want, got)
	case views[at].key != "":
		c.rows(views[at], want, got)
	default:
		c.fields(views[at], "", want, got)
	}
}

func (c *comparison) fields(v view, suffix string, want, got any) {
	for name := range strings.FieldsSeq(v.equal) {
		c.same(name+suffix, fieldOf(want, name), fieldOf(got, name))
	}
	for name := range strings.FieldsSeq(v.typed) {
		if recorded := lookUp(want, name); recorded != absent {
			c.same("type of "+name+suffix, typeOf(recorded), typeOf(lookUp(got, name)))
		}
	}
}

// fieldOf returns a field without what Proxmox itself does not keep steady.
func fieldOf(row any, name string) any {
	value := lookUp(row, name)
	switch text, isText := value.(string); {
	case isText && name == "exitstatus":
		return aboutTheRequest(text)
	case isText && name == "content":
		return strings.Join(slices.Sorted(strings.SplitSeq(text, ",")), ",")
	}
	return value
}

func (c *comparison) rows(v view, want, got any) {
	wantKeys, wantRows := v.index(want)
	gotKeys, gotRows := v.index(got)
	c.same("rows", wantKeys, gotKeys)
	for _, key := range wantKeys {
		if row, found := gotRows[key]; found {
			c.fields(v, " of "+strings.Trim(key, `"`), wantRows[key], row)
		}
	}
}

// index returns the keys of the rows that count, sorted and with any repeats, and the rows by key.
func (v view) index(data any) (keys []string, rows map[string]any) {
	rows = map[string]any{}
	list, _ := data.([]any)
	for _, row := range list {
		if v.keep == nil || v.keep(row) {
			key := canonical(lookUp(row, v.key))
			keys, rows[key] = append(keys, key), row
		}
	}
	slices.Sort(keys)
	return keys, rows
}

// eachField visits the fields that either object has.
func eachField(want, got any, visit func(name string, want, got any)) {
	wantFields, _ := want.(map[string]any)
	gotFields, _ := got.(map[string]any)
	names := slices.AppendSeq(slices.Collect(maps.Keys(wantFields)), maps.Keys(gotFields))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		visit(name, orAbsent(wantFields, name), orAbsent(gotFields, name))
	}
}

// options compares a whole configuration, but for what comes from the clock or from QEMU's build.
func (c *comparison) options(want, got any) {
	unsteady := []string{"meta", "snaptime", "runningcpu", "runningmachine", "running-nets-host-mtu"}
	eachField(want, got, func(name string, want, got any) {
		if !slices.Contains(unsteady, name) {
			c.same(name, want, got)
		}
	})
}

// privileges compares which are held at each path, and not whether they propagate.
func (c *comparison) privileges(want, got any) {
	held := func(flags any) any {
		if byName, found := flags.(map[string]any); found {
			return slices.Sorted(maps.Keys(byName))
		}
		return flags
	}
	eachField(want, got, func(path string, want, got any) { c.same(path, held(want), held(got)) })
}

func (c *comparison) tasks(want, got any) {
	outline := func(data any) (rows []string) {
		list, _ := data.([]any)
		for _, row := range list {
			rows = append(rows, canonical([]any{lookUp(row, "type"), lookUp(row, "id")})+
				canonical(aboutTheRequest(lookUp(row, "status"))))
		}
		slices.Sort(rows)
		return rows
	}
	c.same("rows", outline(want), outline(got))
}
