// Package modules tests registry modules as their user meets them: the program, a registry and a git server, and tofu.
package modules

import (
	"archive/zip"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"fleet.vms/tests/kit/testkit"
)

// site is a fleet beside a server that stands in for the public registry, and for the git host that it points to.
// The module acme/guest/pve is in git, and makes a VM. The others are archives.
type site struct {
	*testkit.Fleet
	t               *testing.T
	server          *httptest.Server
	git, repo       string
	newest          atomic.Value
	private, leaked atomic.Bool // git asks for a login; and it was sent one
}

var archives = map[string]string{
	"label":  `output "text" { value = "from the registry" }`,
	"broken": `output "text" { value = local.missing }`,
}

const wrapper = `
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
variable "name" {}
variable "node" {}
module "label" {
  source  = "acme/label/pve"
  version = "1.1.0"
}
module "size" { source = "../size" }
resource "proxmox_virtual_environment_vm" "this" {
  name        = var.name
  node_name   = var.node
  description = module.label.text
  started     = false
  cpu { cores = module.size.cores }
}
`

func guestCall(version string) string {
	return fmt.Sprintf(`
module "vm" {
  source   = "acme/guest/pve//modules/vm"
  version  = %q
  for_each = var.vms
  name     = each.key
  node     = var.servers.pve.default_node
}
`, version)
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, Fleet: testkit.NewFleet(t, testkit.FleetOptions{
		Config: fstest.MapFS{"envs/prod/providers.tf": {Data: []byte(testkit.OneServer)}},
	})}
	var err error
	s.git, err = exec.LookPath("git")
	s.check(err)
	s.repo = filepath.Dir(s.WriteFile("git/guest/README", "a module"))
	s.WriteFile(s.repo+"/modules/vm/main.tf", wrapper)
	s.run("init")
	s.release(1)
	s.server = httptest.NewTLSServer(s.routes())
	t.Cleanup(s.server.Close)

	mirror, err := os.ReadFile(s.Env["TF_CLI_CONFIG_FILE"])
	s.check(err)
	s.Env["TF_CLI_CONFIG_FILE"] = s.WriteFile("tofurc", fmt.Sprintf(`%s
host "registry.opentofu.org" { services = { "modules.v1" = "%s/v1/" } }
credentials "registry.opentofu.org" { token = "a-registry-token" }
`, mirror, s.server.URL))
	ca := s.WriteFile("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw})))
	s.Env["SSL_CERT_FILE"], s.Env["GIT_SSL_CAINFO"] = ca, ca
	// Should the host block go unread, nothing leaves this machine.
	s.Env["HTTPS_PROXY"], s.Env["NO_PROXY"] = "http://127.0.0.1:1", "127.0.0.1"
	s.Env["XDG_CACHE_HOME"] = filepath.Join(s.Dir, "cache")
	s.AddVM("web")
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) run(args ...string) {
	cmd := exec.CommandContext(s.t.Context(), s.git, append([]string{"-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...)
	cmd.Dir, cmd.Env = s.repo, []string{"HOME=" + s.Home}
	s.check(cmd.Run())
}

// release publishes 1.N.0, whose guests have N cores.
func (s *site) release(n int) {
	s.WriteFile(s.repo+"/modules/size/main.tf", fmt.Sprintf(`output "cores" { value = %d }`, n))
	s.run("add", ".")
	s.run("commit", "-m", "a release")
	s.run("tag", fmt.Sprintf("v1.%d.0", n))
	s.newest.Store(fmt.Sprintf("1.%d.0", n))
}

func (s *site) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/v1/acme/{name}/pve/versions", func(w http.ResponseWriter, r *http.Request) {
		if name := r.PathValue("name"); r.Header.Get("Authorization") != "Bearer a-registry-token" || name != "guest" && archives[name] == "" {
			http.NotFound(w, r)
			return
		}
		_, _ = fmt.Fprintf(w, `{"modules": [{"versions": [{"version": "1.1.0"}, {"version": %q}]}]}`, s.newest.Load())
	})
	mux.HandleFunc("/v1/acme/{name}/pve/{version}/download", func(w http.ResponseWriter, r *http.Request) {
		location := "/files/" + r.PathValue("name") + "?archive=zip"
		if r.PathValue("name") == "guest" {
			location = "git::https://" + r.Host + "/guest?ref=v" + r.PathValue("version")
		}
		_, _ = fmt.Fprintf(w, `{"location": %q}`, location)
	})
	mux.HandleFunc("/files/{name}", func(w http.ResponseWriter, r *http.Request) {
		packed := zip.NewWriter(w)
		file, _ := packed.Create("main.tf")
		_, _ = io.WriteString(file, archives[r.PathValue("name")])
		_ = packed.Close()
	})
	backend := &cgi.Handler{Path: s.git, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + filepath.Dir(s.repo), "GIT_HTTP_EXPORT_ALL=1"}}
	mux.HandleFunc("/guest/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			s.leaked.Store(true)
		}
		if s.private.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	return mux
}

func (s *site) configure(text string) { s.WriteFile(s.ConfigDir+"/envs/prod/main.tf", text) }

// withGit gives tofu the git program, which the product must do without.
func (s *site) withGit(run func()) {
	before := s.Env["PATH"]
	s.Env["PATH"] = filepath.Dir(s.git)
	run()
	s.Env["PATH"] = before
}

func TestGuestFromARegistryModule(t *testing.T) {
	s := newSite(t)
	s.configure(guestCall("~> 1.0"))
	s.Apply("web").OK()
	s.withGit(s.TofuPlansNoChange)

	s.release(2)
	if o := s.Plan("web").OK(); !strings.Contains(fmt.Sprint(o.Change("web")), "cores 1 -> 2") {
		t.Errorf("a range did not get the new release: %v", o)
	}

	// Where tofu has chosen a version, its owner expects that one.
	s.configure(guestCall("1.1.0"))
	s.withGit(func() {
		s.StartProgram(testkit.Tofu(t, testkit.TofuVersions[0]), "-chdir="+s.ConfigDir+"/envs/prod", "get").Wait().OK()
	})
	s.configure(guestCall("~> 1.0"))
	s.server.Close()
	s.check(os.RemoveAll(s.Env["XDG_CACHE_HOME"]))
	s.Plan("web").Unchanged()
}

func TestModuleThatIsLeftOutFailsOnlyTheRunsThatNeedIt(t *testing.T) {
	s := newSite(t)
	s.configure(guestCall("1.1.0") + `
module "absent" { source = "acme/absent/pve" }
module "broken" { source = "acme/broken/pve" }
`)
	o := s.Apply("web").OK()
	for _, want := range []string{"module.absent fails. Module not found", "module.broken fails. Reference to an undeclared"} {
		if !strings.Contains(o.Stdout, want) {
			t.Errorf("no %q in %v", want, o)
		}
	}
	s.Plan("--all").Refused("acme/absent/pve is not in its registry")

	s.configure(guestCall("1.1.0"))
	s.server.Close()
	s.Plan("web").Unchanged()

	// The guest must not look removed when the module inside its own is missing, nor when its own is.
	s.check(os.RemoveAll(s.Env["XDG_CACHE_HOME"] + "/fleet-vms/modules/registry.opentofu.org/acme/label"))
	s.Sim.Reset()
	for _, args := range [][]string{{"web"}, {"--all"}} {
		if o := s.Apply(args...); o.Code == 0 || len(o.Changes) > 0 || !strings.Contains(o.Stdout, "cannot be downloaded") {
			t.Errorf("got %v", o)
		}
		s.check(os.RemoveAll(s.Env["XDG_CACHE_HOME"]))
	}
	s.NoWrites()
}

func TestPublicModuleDoesNotGetTheGitToken(t *testing.T) {
	s := newSite(t)
	s.private.Store(true)
	s.Env["FLEET_VMS_GIT_TOKEN"] = "a-git-token-of-ours"
	s.configure(guestCall("1.1.0"))
	if o := s.Plan("web"); s.leaked.Load() || !strings.Contains(o.Stdout, "wants a login") {
		t.Errorf("the token was sent (%t), or the run did not fail: %v", s.leaked.Load(), o)
	}
}

func TestIgnoredLockEntryIsAWarning(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("web")
	f.WriteFile(f.ConfigDir+"/envs/prod/.terraform.lock.hcl", `provider "registry.terraform.io/bpg/proxmox" { version = "0.66.0" }`)
	if o := f.Plan("web").OK(); !strings.Contains(o.Stdout, "It locks registry.terraform.io/bpg/proxmox at 0.66.0") {
		t.Errorf("no warning in %v", o)
	}
}
