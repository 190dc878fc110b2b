package compare

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

type object = map[string]any

// outcome is all that a step leaves behind: the state's objects and outputs,
// the files under out/, and the simulator's guests.
func (w *world) outcome(withData bool) object {
	var state struct {
		Outputs   object   `json:"outputs"`
		Resources []object `json:"resources"`
	}
	must(w.t, json.Unmarshal([]byte(cmp.Or(w.storedState(), "{}")), &state))
	found := object{}
	for name, output := range state.Outputs {
		found["output."+name] = output
	}
	for _, resource := range state.Resources {
		if withData || resource["mode"] == "managed" {
			w.addInstances(found, resource)
		}
	}
	_ = filepath.WalkDir(filepath.Join(w.dir, "out"), func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			text, err := os.ReadFile(name)
			must(w.t, err)
			found["file "+name] = string(text)
		}
		return nil
	})
	if w.sim != nil {
		w.sim.WaitIdle()
		for _, g := range w.sim.Guests() {
			// We name the UUID of a VM that we make, and the provider then adds this flag.
			g.Config["smbios1"] = strings.TrimPrefix(g.Config["smbios1"], "base64=1,")
			w.aliases.addMatches(g.Config)
			found[fmt.Sprint("guest ", g.VMID)] = object{"node": g.Node, "running": g.Running, "config": g.Config, "pending": g.Pending}
		}
	}
	return w.neutral(found).(object)
}

// emptyAsNull turns each empty collection in the stored attributes into a null.
func emptyAsNull(outcome object) {
	var walk func(any) any
	walk = func(v any) any {
		switch v := v.(type) {
		case object:
			for key := range v {
				v[key] = walk(v[key])
			}
			if len(v) == 0 {
				return nil
			}
		case []any:
			for i := range v {
				v[i] = walk(v[i])
			}
			if len(v) == 0 {
				return nil
			}
		}
		return v
	}
	for _, part := range outcome {
		if instance, ok := part.(object); ok {
			walk(instance["attributes"])
		}
	}
}

// drawn names the attributes that a provider draws at random, or derives from what may be random.
var drawn = regexp.MustCompile(`^(terraform_data\.id|random_\w+\.(id|result|bcrypt_hash|hex|dec|b64_std|b64_url|base64)|` +
	`local_\w*file\.(id|content_(md5|sha\d+|base64sha\d+))|proxmox_virtual_environment_vms\.id)$`)

func (w *world) addInstances(found, resource object) {
	instances := resource["instances"].([]any)
	delete(resource, "instances")
	for _, each := range instances {
		instance := each.(object)
		name := address(resource, instance)
		attributes, _ := instance["attributes"].(object)
		for _, key := range slices.Sorted(maps.Keys(attributes)) {
			if text, ok := attributes[key].(string); ok && drawn.MatchString(fmt.Sprint(resource["type"], ".", key)) {
				w.aliases.add(text, name+"."+key)
			}
		}
		if instance["deposed"] != nil {
			instance["deposed"], name = true, fmt.Sprint(name, " deposed ", attributes["id"])
		}
		if paths, ok := instance["sensitive_attributes"].([]any); ok {
			slices.SortFunc(paths, func(a, b any) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		}
		instance["resource"] = resource
		found[name] = instance
	}
}

func address(resource, instance object) string {
	name := fmt.Sprint(resource["type"], ".", resource["name"])
	if resource["mode"] == "data" {
		name = "data." + name
	}
	if module := resource["module"]; module != nil {
		name = fmt.Sprint(module, ".", name)
	}
	if key := instance["index_key"]; key != nil {
		name += fmt.Sprintf("[%#v]", key)
	}
	return name
}

// aliases gives each random value a name for where it first appeared, and how
// many had appeared there before. So two worlds are equal only if each kept,
// renewed and passed on its random values in the same way.
type aliases struct {
	names map[string]string
	count map[string]int
}

func (a *aliases) add(value, place string) {
	const shortest = 8 // a shorter value might be part of another, so scenarios seed those
	if a.names == nil {
		a.names, a.count = map[string]string{}, map[string]int{}
	}
	if _, seen := a.names[value]; !seen && len(value) >= shortest {
		a.count[place]++
		a.names[value] = fmt.Sprintf("(%s #%d)", strings.NewReplacer(`"`, "'", `\`, "/", "\n", " ").Replace(place), a.count[place])
	}
}

var hardwareID = regexp.MustCompile(`(?i)([0-9a-f]{2}:){5}[0-9a-f]{2}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// creationTime gets no alias, since two guests share one only by chance.
var creationTime = regexp.MustCompile(`ctime=\d+`)

func (a *aliases) addMatches(config map[string]string) {
	for key, value := range config {
		for _, id := range hardwareID.FindAllString(value, -1) {
			a.add(id, config["name"]+config["hostname"]+" "+key)
		}
	}
}

// neutral returns v as plain JSON data, with aliases for the values that differ between worlds by chance.
func (w *world) neutral(v any) any {
	text, err := json.Marshal(v)
	must(w.t, err)
	text = creationTime.ReplaceAll(text, []byte("ctime"))
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(w.aliases.names), func(a, b string) int { return len(b) - len(a) }) {
		quoted, err := json.Marshal(value)
		must(w.t, err)
		pairs = append(pairs, string(quoted[1:len(quoted)-1]), w.aliases.names[value])
	}
	var data any
	must(w.t, json.Unmarshal([]byte(strings.NewReplacer(pairs...).Replace(string(text))), &data))
	return data
}
