package semaphore

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/request"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// alwaysSecret are the variables that must not be written into a repo.
var alwaysSecret = []string{
	"TF_ENCRYPTION", "PG_CONN_STR", "TF_VAR_server_api_tokens", "PROXMOX_VE_API_TOKEN", "PROXMOX_VE_PASSWORD",
	"PGPASSWORD", "FLEET_VMS_GIT_TOKEN",
	"TF_HTTP_PASSWORD", "TF_HTTP_CLIENT_PRIVATE_KEY_PEM", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
	"AWS_SSE_CUSTOMER_KEY",
}

// perRun are the variables that a template or its survey sets. In the variable
// group they would outrank the survey's answer, for every run.
var perRun = []string{
	"vms_state", "vms_allow", "vms_approve", recordVariable,
	targetAnswer, digestAnswer, allowAnswer, restartAnswer, confirmAnswer, keepAnswer,
}

// checker gathers a project file's faults. It never quotes a value, which might be a secret typed in the wrong place.
type checker struct {
	path   string
	root   *yaml.Node
	faults fault.List
}

// fail records a fault at a key such as "repository.url", or as near to it as the file goes.
func (c *checker) fail(key, format string, args ...any) {
	node, line := c.root, 0
	for name := range strings.SplitSeq(key, ".") {
		node = child(node, name)
		if node != nil {
			line = node.Line
		}
	}
	f := fault.New(fault.Configuration, "Invalid project file", "%s "+format+".", append([]any{key}, args...)...)
	c.faults.Add(f.In(fault.Place{File: c.path, Line: line}))
}

// shape checks that node has only the keys, and the kinds of value, that t has.
func (c *checker) shape(node *yaml.Node, t reflect.Type, key string) {
	if node.Alias != nil {
		node = node.Alias
	}
	switch kind := t.Kind(); {
	case node.Tag == "!!null":
	case kind == reflect.Pointer:
		c.shape(node, t.Elem(), key)
	case kind == reflect.String && node.Kind != yaml.ScalarNode:
		c.fail(key, "must be one value")
	case kind == reflect.Slice && node.Kind == yaml.MappingNode:
		c.fail(key, "must be a list of names")
	case (kind == reflect.Map || kind == reflect.Struct) && node.Kind != yaml.MappingNode:
		c.fail(key, "must hold keys and their values")
	case kind == reflect.Struct:
		c.keys(node, t, key)
	}
}

func (c *checker) keys(node *yaml.Node, t reflect.Type, parent string) {
	types := map[string]reflect.Type{}
	for field := range t.Fields() {
		types[field.Tag.Get("yaml")] = field.Type
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		name := node.Content[i].Value
		key := strings.TrimPrefix(parent+"."+name, ".")
		if name == "<<" {
			continue // a merge, whose keys were checked where they were written
		}
		if types[name] == nil {
			c.faults.Add(fault.New(fault.Configuration, "Invalid project file",
				"There is no key %s.%s", key, fault.Hint(name, slices.Collect(maps.Keys(types)))).
				In(fault.Place{File: c.path, Line: node.Content[i].Line}))
			continue
		}
		c.shape(node.Content[i+1], types[name], key)
	}
}

func (c *checker) values(f *File) {
	if u, ok := parseWebURL(f.URL); !ok || u.Host == "" || u.RawQuery+u.Fragment != "" {
		c.fail("url", "must be Semaphore's address, such as https://semaphore.example.com")
	}
	if f.Project == "" {
		c.fail("project", "must name the project")
	}
	if f.SemaphoreVM == nil {
		c.fail("semaphore_vm",
			"must name the VM that Semaphore lives on, so that it is changed last; or be [] if there is none")
	}
	c.repository("repository", f.Repository)
	if f.Inventory.Repository != nil {
		c.repository("inventory.repository", *f.Inventory.Repository)
	}
	c.local("playbook_dir", f.PlaybookDir)
	c.local("inventory.path", f.Inventory.Path)
	c.variables(f)
	c.environment(f)
	if len(f.Drift.Target) == 0 {
		c.fail("drift.target", "must name the hosts or groups to check, such as all")
	}
	if s := f.Drift.Schedule; s != "" && !strings.HasPrefix(s, "@") && len(strings.Fields(s)) != 5 {
		c.fail("drift.schedule", `must have cron's five fields, such as "0 6 * * *"`)
	}
}

func (c *checker) local(key, path string) {
	if !filepath.IsLocal(path) || strings.Contains(path, `\`) {
		c.fail(key, "must be a path within the repo, with / between its parts")
	}
}

func (c *checker) repository(key string, r Repository) {
	if r.URL == "" {
		c.fail(key+".url", "must be the git URL from which Semaphore clones")
	}
	if holdsLogin(r.URL) {
		c.fail(key+".url", "must hold no login or password. Use login and password_env")
	}
	if len(slices.DeleteFunc([]string{r.SSHKeyEnv, r.PasswordEnv, r.Key}, func(s string) bool { return s == "" })) > 1 {
		c.fail(key, "may have only one of ssh_key_env, password_env and key")
	}
	for _, field := range [][2]string{{"ssh_key_env", r.SSHKeyEnv}, {"password_env", r.PasswordEnv}} {
		if field[1] != "" && !variableName.MatchString(field[1]) {
			c.fail(key+"."+field[0], "must be the name of an environment variable, not its value")
		}
	}
}

// parseWebURL reports false unless text is an http or https URL with no login.
func parseWebURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.User == nil
}

// holdsLogin reports whether a git URL has a password, or a user that may be a token.
func holdsLogin(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.User == nil {
		return false
	}
	_, hasPassword := u.User.Password()
	return hasPassword || strings.HasPrefix(u.Scheme, "http")
}

func (c *checker) variables(f *File) {
	// Semaphore puts these variables on Ansible's command line.
	if text, _ := f.Variables["vms_repo_url"].(string); holdsLogin(text) {
		c.fail("variables.vms_repo_url", "must hold no login or password. List FLEET_VMS_GIT_TOKEN under secrets")
	}
	for _, name := range slices.Sorted(maps.Keys(f.Variables)) {
		switch _, err := json.Marshal(f.Variables[name]); {
		case slices.Contains(perRun, name):
			c.fail("variables."+name, "is set for each run by its template. Remove it")
		case name == "vms_keep_disks":
			c.fail("variables."+name, "would override the answer that Rebuild is given. Set it in the inventory")
		case name == "vms_last":
			c.fail("variables."+name, "is set from semaphore_vm. List the VMs there")
		case err != nil:
			c.fail("variables."+name, "must be expressible as JSON. Quote its keys")
		}
	}
	if holdsSecretSetting(f.Variables["vms_backend_config"]) {
		c.fail("variables.vms_backend_config", "must hold no secret. "+
			"List TF_HTTP_PASSWORD, AWS_SECRET_ACCESS_KEY or PG_CONN_STR under secrets")
	}
	if f.Variables["vms_local_state_dir"] != nil {
		return
	}
	switch f.Variables["vms_backend"] {
	case "local":
		c.fail("variables.vms_backend", "would keep the state in Semaphore's scratch folder. "+
			"Use pg or s3, or set vms_local_state_dir to a lasting folder")
	case "http":
		c.fail("variables.vms_backend", "would keep the journal in Semaphore's scratch folder. "+
			"Use pg or s3, or set vms_local_state_dir to a lasting folder")
	}
}

// holdsSecretSetting looks through vms_backend_config in any of its forms. A template only names a secret.
func holdsSecretSetting(config any) bool {
	switch config := config.(type) {
	case []any:
		return slices.ContainsFunc(config, holdsSecretSetting)
	case string:
		var object map[string]any
		if json.Unmarshal([]byte(config), &object) == nil {
			return holdsSecretSetting(object)
		}
		name, value, isPair := strings.Cut(config, "=")
		return isPair && isSecretSetting(strings.TrimSpace(name), value)
	case map[string]any:
		for name, value := range config {
			if isSecretSetting(name, value) {
				return true
			}
		}
	}
	return false
}

func isSecretSetting(name string, value any) bool {
	if inner, isMapping := value.(map[string]any); isMapping {
		return holdsSecretSetting(inner)
	}
	text := fmt.Sprint(value)
	return value != nil && !strings.Contains(text, "{{") && (request.IsSecretSetting(name) || holdsLogin(text))
}

func (c *checker) environment(f *File) {
	for _, name := range slices.Sorted(maps.Keys(f.Environment)) {
		if slices.Contains(alwaysSecret, name) || slices.Contains(f.Secrets, name) {
			c.fail("environment."+name, "is a secret. List its name under secrets instead")
		} else if !variableName.MatchString(name) {
			c.fail("environment."+name, "is not the name of an environment variable")
		}
	}
	if slices.ContainsFunc(f.Secrets, func(name string) bool { return !variableName.MatchString(name) }) {
		c.fail("secrets", "must list the names of environment variables, not their values")
	}
}
