package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/report"
	"fleet.vms/tests/kit/impactrows"
)

const (
	longestRun  = 20 * time.Minute // far above any real run: it only ends one that hangs
	parallelism = 4                // more changes at once could miss a slow store's lock
)

// inherited are the only variables of the user's that reach fleet-vms: the way to the server, and trust in it.
var inherited = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy",
}

const (
	mainTF = `terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox", version = %s }
  }
}
provider "proxmox" {}
`
	cliConfig = `provider_installation {
  filesystem_mirror { path = %s }
}
`
	encryption = `key_provider "pbkdf2" "main" {
  passphrase = %s
  iterations = 200000
}
method "aes_gcm" "main" { keys = key_provider.pbkdf2.main }
state { method = method.aes_gcm.main }
`
)

func quoted(text string) []byte { return hclwrite.TokensForValue(cty.StringVal(text)).Bytes() }

// paths are what the Makefile has built and installed.
type paths struct{ binary, mirror, providerModule string }

// product is the real fleet-vms and provider, in a temporary folder that holds all that they write.
type product struct {
	binary, dir       string
	version, provider string
	env               []string
}

func newProduct(ctx context.Context, s settings, at paths, dir string) (*product, error) {
	p := &product{binary: at.binary, dir: dir}
	version, err := exec.CommandContext(ctx, at.binary, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("running %s: %w", at.binary, err)
	}
	p.version = strings.TrimSpace(string(version))
	// A release's tarball has no commit to name, though it may lie in a checkout of the user's.
	describe := exec.CommandContext(ctx, "git", "--git-dir=.git", "describe", "--always", "--dirty")
	if commit, err := describe.Output(); err == nil {
		p.version += " (" + strings.TrimSpace(string(commit)) + ")"
	}
	module, err := os.ReadFile(at.providerModule)
	pin := regexp.MustCompile(`bpg/terraform-provider-proxmox v(\S+)`).FindSubmatch(module)
	if pin == nil {
		return nil, errors.Join(fmt.Errorf("%s names no release of the provider", at.providerModule), err)
	}
	p.provider = string(pin[1])
	tofurc := filepath.Join(dir, "tofurc")
	p.env = []string{
		"HOME=" + dir, "TMPDIR=" + dir, "XDG_DATA_DIRS=" + dir, "TF_CLI_CONFIG_FILE=" + tofurc,
		"TF_ENCRYPTION=" + fmt.Sprintf(encryption, quoted(rand.Text())),
		"PROXMOX_VE_ENDPOINT=" + s.endpoint.String(), "PROXMOX_VE_API_TOKEN=" + s.token,
		"PROXMOX_VE_INSECURE=" + strconv.FormatBool(s.insecure),
	}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			p.env = append(p.env, name+"="+value)
		}
	}
	return p, os.WriteFile(tofurc, fmt.Appendf(nil, cliConfig, quoted(at.mirror)), 0o600)
}

// fleet is a configuration and a state for one batch of VMs.
type fleet struct {
	*product
	dir string
}

func (p *product) newFleet() (fleet, error) {
	dir, err := os.MkdirTemp(p.dir, "fleet")
	return fleet{p, dir}, err
}

// write makes the configuration, as it is before or after the trials' changes.
func (f fleet) write(trials []*trial, changed bool) error {
	var guests []impactrows.Guest
	for _, t := range trials {
		guests = append(guests, t.Guest)
	}
	resources, err := impactrows.Config(guests, changed)
	if err != nil {
		return err
	}
	text := append(fmt.Appendf(nil, mainTF, quoted(f.provider)), resources...)
	return os.WriteFile(filepath.Join(f.dir, "main.tf"), text, 0o600)
}

// errKilled is the end of a run whose context ended first.
var errKilled = errors.New("fleet-vms was killed")

// run plans or applies the trials. When ctx ends, the run gets SIGKILL.
func (f fleet) run(ctx context.Context, verb string, trials []*trial) (report.Result, error) {
	args := []string{
		verb, "--json", "--config-dir", f.dir, "--project-dir", ".", "--backend", "local",
		"--local-state-dir", f.dir + "-state", "--max-down", strconv.Itoa(len(trials)),
		"--parallelism", strconv.Itoa(parallelism),
	}
	for _, t := range trials {
		args = append(args, "--extra-target", t.Address())
		if action := t.Consent(); action != "" {
			args = append(args, "--allow", t.Address()+":"+action)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, longestRun)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, f.binary, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = f.env, &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 10 * time.Second
	failure := cmd.Run()
	var result report.Result
	switch {
	case json.Unmarshal(stdout.Bytes(), &result) == nil:
		return result, nil
	case ctx.Err() != nil:
		return result, fmt.Errorf("%w: %w", errKilled, context.Cause(ctx))
	}
	return result, errors.Join(fmt.Errorf("fleet-vms %s gave no result: %s", verb, stderr.Bytes()), failure)
}

// attempt is run for the trials that have not failed yet, and returns their changes by address.
// A fault fails the trial that it names. As it may have held up the others, they get a run without it,
// but for those that were written: a second apply would make the restart that they are owed, or hide their drift.
func (f fleet) attempt(ctx context.Context, verb string, trials []*trial) map[string]report.Change {
	changes := map[string]report.Change{}
	isWritten := func(t *trial) bool {
		status := changes[t.Address()].Status
		return status == report.Applied || status == report.Deferred
	}
	for trials = sound(trials); len(trials) > 0; trials = slices.DeleteFunc(sound(trials), isWritten) {
		result, err := f.run(ctx, verb, trials)
		for _, change := range result.Changes {
			changes[change.Address] = change
		}
		for _, t := range trials {
			for _, fault := range result.Errors {
				if fault.Address == t.Address() {
					t.fail("%s: %s", verb, strings.TrimSpace(fault.Summary+". "+fault.Detail))
				}
			}
		}
		if err == nil && !result.Failed {
			break
		}
		if err == nil {
			err = errors.New(result.Msg)
		}
		if len(sound(trials)) == len(trials) {
			failAll(trials, fmt.Errorf("%s: %w", verb, err))
		}
	}
	return changes
}
