// Package scaffold writes a new project, for fleet-vms init. It keeps four promises:
//
//  1. No secret is sent to a server before its certificate is trusted, and none is printed.
//  2. Proxmox is only read.
//  3. No file is overwritten.
//  4. A project is written whole, or not at all.
//
// It opens no configuration and no state.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
)

// defaultUser is the one that cloud-init makes in a VM.
const defaultUser = "ansible"

// Options are the command's flags, and what it has of its process. Only what is left empty is asked for.
type Options struct {
	Dir          string
	Endpoint     string
	Fingerprints []string // each a SHA-256, or HOST=SHA256
	Node         string
	Datastore    string
	Bridge       string
	Image        string   // a URL, a volume, or a template's name or VMID
	SSHKeys      []string // each a file, or the key itself

	Environment []string
	Asker       Asker // nil asks nothing
	Progress    func(string)
}

// Defaults are those of the project's guests, as its tfvars has them.
type Defaults struct {
	Node           string   `json:"node,omitempty"`
	Datastore      string   `json:"datastore,omitempty"`
	Bridge         string   `json:"bridge,omitempty"`
	Gateway        string   `json:"gateway,omitempty"`
	Image          string   `json:"image,omitempty"`
	ContainerImage string   `json:"container_image,omitempty"`
	ImageDatastore string   `json:"image_datastore,omitempty"`
	Template       int      `json:"template,omitempty"`
	User           string   `json:"user,omitempty"`
	SSHKeys        []string `json:"ssh_keys,omitempty"`
}

// Result is a project that was written. It holds no secret.
type Result struct {
	Failed      bool     `json:"failed"` // never true; every command's JSON has it
	Dir         string   `json:"dir"`
	Files       []string `json:"files"` // under Dir
	Endpoint    string   `json:"endpoint"`
	Fingerprint string   `json:"fingerprint"`
	Defaults    Defaults `json:"defaults"`
	Example     string   `json:"example"` // the line of the tfvars that makes a first guest
	Advice      []string `json:"advice"`  // what to know and do before the commands
	Next        []string `json:"next"`    // shell commands
	Warnings    []string `json:"warnings"`
}

// setup is one run of the command: what it was given, and what it has found out so far.
type setup struct {
	Options
	masker   report.Masker
	warnings fault.List

	endpoint endpoint
	trust    trust
	token    token
	cluster  *cluster

	defaults Defaults
	source   source
	network  network
	keys     []publicKey
}

// Write asks what Options leaves open, checks it against the server, and writes the project.
func Write(ctx context.Context, o Options) (*Result, error) {
	o.Dir = cmp.Or(o.Dir, ".")
	s := &setup{Options: o, defaults: Defaults{User: defaultUser}}
	s.masker.Add(secretsOf(s.getenv(tokenVariable))...)
	result, err := s.run(ctx)
	if err != nil && (ctx.Err() != nil || errors.Is(err, errCancelled)) && !errors.Is(err, errLeftBehind) {
		err = fault.New(fault.Request, "Interrupted", "Nothing was written.").Then("Run fleet-vms init again.")
	}
	if err != nil {
		return nil, s.masked(fault.All(err)).Err()
	}
	result.Warnings = report.Warnings(s.masked(s.warnings))
	return result, nil
}

func (s *setup) run(ctx context.Context) (*Result, error) {
	if err := checkFolder(s.Dir); err != nil {
		return nil, err
	}
	// A mistake in these needs no server, and so is told before any question.
	if err := s.readKeyFlags(); err != nil {
		return nil, err
	}
	if err := s.chooseEndpoint(ctx); err != nil {
		return nil, err
	}
	if err := s.trustCertificate(ctx); err != nil {
		return nil, err
	}
	server, err := s.logIn(ctx)
	if err != nil {
		return nil, err
	}
	defer server.close()
	if err := s.readCluster(ctx, server); err != nil {
		return nil, err
	}
	if err := s.chooseDefaults(ctx); err != nil {
		return nil, err
	}
	s.findNetwork(ctx, server)
	s.checkPrivileges(ctx, server)

	files, err := s.files()
	if err != nil {
		return nil, err
	}
	if err := writeAll(ctx, s.Dir, files); err != nil {
		return nil, err
	}
	return s.result(files), nil
}

func (s *setup) getenv(name string) string {
	for _, entry := range slices.Backward(s.Environment) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (s *setup) warn(f *fault.Fault) { s.warnings = append(s.warnings, f) }

// masked takes the token out of faults, which may quote a server's answer or a flag.
func (s *setup) masked(faults fault.List) fault.List {
	out := fault.List{}
	for _, f := range faults.Distinct() {
		f.Summary = s.masker.Text(f.Summary)
		f.Detail = s.masker.Text(f.Detail)
		f.Next = s.masker.Text(f.Next)
		out = append(out, f)
	}
	return out
}
