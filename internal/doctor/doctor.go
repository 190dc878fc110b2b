// Package doctor checks all that a run needs, and says what to mend. It changes nothing.
// Its findings hold no secret.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/project"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/internal/tofu/schema"
)

// Health is how one check came out.
type Health string

// The outcomes of a check.
const (
	Healthy   Health = "ok"
	Doubtful  Health = "warning"
	Faulty    Health = "failed"
	Unchecked Health = "skipped" // it needs something that failed
)

// Finding is one line of the doctor's table.
type Finding struct {
	Check  string `json:"check"`
	Status Health `json:"status"`
	Detail string `json:"detail"`
	Next   string `json:"next,omitempty"`
}

// Failed reports whether a run would fail for it.
func (f Finding) Failed() bool { return f.Status == Faulty }

// examiner is a project under examination.
type examiner struct{ *project.Project }

// Examine checks all that a run needs, going on past faults where it can. It may
// install a provider, and writes to neither the state nor Proxmox. The findings hold no secret.
func Examine(ctx context.Context, req request.Request, progress func(string)) []Finding {
	p := examiner{project.New(req, progress)}
	defer p.Close()
	if err := p.Request.Resolve(); err != nil {
		return found("options", Faulty, fault.All(err))
	}
	err := p.Open(ctx)
	findings := p.examineOpening(fault.All(err))
	providers, blocks := p.examineProviders(ctx)
	state, read := p.examineState(ctx, err == nil)
	if err != nil || slices.ContainsFunc(providers, Finding.Failed) {
		read = nil
	}
	findings = slices.Concat(findings, providers, state, p.examineServers(ctx, blocks), p.examineEntries(ctx, read))
	if read != nil { // A run with vms_all needs no name.
		findings = append(findings, byEntry(Doubtful, p.NameDoubts(read.state))...)
	}
	findings = append(findings, found("run", Doubtful, p.Warnings())...)
	for i, f := range findings {
		findings[i].Check = p.Masker.Text(f.Check)
		findings[i].Detail = p.Masker.Text(f.Detail)
		findings[i].Next = p.Masker.Text(f.Next)
	}
	return findings
}

func finding(check string, status Health, format string, args ...any) Finding {
	return Finding{Check: check, Status: status, Detail: fmt.Sprintf(format, args...)}
}

func (f Finding) then(next string) Finding {
	f.Next = next
	return f
}

// found returns a finding for each fault.
func found(check string, status Health, faults fault.List) []Finding {
	var findings []Finding
	for _, f := range faults {
		told := *f
		told.Next = ""
		next := cmp.Or(f.Next, "Correct that, and check again.")
		findings = append(findings, finding(check, status, "%s", told.Error()).then(next))
	}
	return findings
}

// examineOpening sorts what Open had to say under the step that it concerns.
func (p examiner) examineOpening(faults fault.List) []Finding {
	cloning := p.Request.RepoURL != ""
	by := map[string]fault.List{}
	for _, f := range faults {
		check := "configuration"
		switch {
		case strings.HasSuffix(f.Summary, " is not set"):
			check = "environment"
		case cloning && p.Commit == "":
			check = "git"
		case f.Blame == fault.Environment || f.Blame == fault.State:
			check = "environment"
		}
		by[check] = append(by[check], f)
	}
	var findings []Finding
	tell := func(check string, reached bool, format string, args ...any) {
		switch {
		case len(by[check]) > 0:
			findings = append(findings, found(check, Faulty, by[check])...)
		case reached:
			findings = append(findings, finding(check, Healthy, format, args...))
		default:
			findings = append(findings, finding(check, Unchecked, "needs the configuration"))
		}
	}
	tell("environment", p.Config != nil, "every variable that is needed is set")
	if cloning {
		tell("git", true, "%s is commit %s", p.Request.RepoVersion, p.Commit)
	}
	tell("configuration", p.Config != nil, "%s and its variables can be read", p.Request.ProjectDir)
	return findings
}

// examineProviders starts each provider once. It returns the provider block's schema of those that speak to Proxmox.
func (p examiner) examineProviders(ctx context.Context) ([]Finding, map[addr.Provider]*schema.Block) {
	if p.Config == nil {
		return []Finding{finding("provider", Unchecked, "needs the configuration")}, nil
	}
	var findings []Finding
	blocks := map[addr.Provider]*schema.Block{}
	for _, source := range p.Config.Providers() {
		if source == addr.Builtin {
			continue
		}
		check := "provider " + source.Short()
		p.Log.Doing("checking the " + check)
		pkg, err := p.FindProvider(ctx, source)
		var block *schema.Block
		if err == nil {
			plugin := provider.New(pkg.Executable, pkg.Hash, p.Config.Root.Dir, p.Request.ProviderEnv)
			block, err = tryPlugin(ctx, plugin)
		}
		if proxmox.IsProvider(source) {
			blocks[source] = block
		}
		if err != nil {
			findings = append(findings, found(check, Faulty, fault.All(err))...)
			continue
		}
		findings = append(findings, finding(check, Healthy,
			"%s starts from %s", cmp.Or(pkg.Version, "it"), pkg.Executable))
		if warning := proxmox.Unchecked(source, pkg.Version); warning != nil {
			findings = append(findings, found(check, Doubtful, fault.List{warning})...)
		}
	}
	return findings, blocks
}

func tryPlugin(ctx context.Context, plugin provider.Plugin) (*schema.Block, error) {
	defer plugin.Close()
	if _, err := plugin.Start(ctx); err != nil {
		return nil, err
	}
	s, err := plugin.Schema(ctx)
	if err != nil {
		return nil, err
	}
	return s.Config, nil
}

// examineState also returns what it read, or nil.
func (p examiner) examineState(ctx context.Context, opened bool) ([]Finding, *stored) {
	if p.Location == nil || !opened && p.Seal == nil {
		return []Finding{
			finding("state", Unchecked, "needs the environment and the configuration"),
			finding("lock", Unchecked, "needs the state"),
		}, nil
	}
	p.Log.Doing("checking the state")
	options := p.LedgerOptions(p.Location)
	var warnings fault.List // A ledger that only looks warns before Open returns.
	options.NoLock = true
	options.Warn = func(f *fault.Fault) { warnings = append(warnings, f) }
	l, err := ledger.Open(ctx, options)
	if err != nil {
		return append(found("state", Faulty, fault.All(err)), finding("lock", Unchecked, "needs the state")), nil
	}
	findings := []Finding{finding("state", Healthy, "%s; resources: %d", p.Location, ledger.CountResources(l.State()))}
	findings = append(findings, found("state", Doubtful, warnings)...)
	if opened {
		findings = append(findings, found("state", Faulty, fault.All(p.RefuseFork(ctx, l)))...)
	}
	for _, op := range proxmox.Operations(l.Journal(), l.State()) {
		if op.Rebuilds() {
			findings = append(findings, finding("state", Doubtful,
				"%s is among the rebuilds of a run by %s that has not ended", op.Where(), op.Who).
				then("Unless that run is still going, run its command again. It passes over the guests that are done."))
		} else if op.Kind != journal.Restart {
			findings = append(findings, finding("state", Doubtful,
				"the %s of %s by %s has no outcome yet", op.Kind, op.Where(), op.Who).
				then("Unless that run is still going, apply that VM again."))
		} else if op.Holder != nil {
			findings = append(findings, finding("state", Doubtful, "%s is owed a restart", op.Where()).
				then("Apply that VM when it may go down."))
		}
	}
	read := &stored{l.State(), l.Journal().Operations(), l.Memos(ctx)}
	return slices.Concat(findings, found("state", Faulty, fault.All(l.Close(ctx))), p.examineLock(ctx)), read
}

func (p examiner) examineLock(ctx context.Context) []Finding {
	s, err := p.Location.Try(ctx, store.Access{Who: cmp.Or(p.Request.Who, "fleet-vms doctor"), ReadOnly: true})
	if held, ok := errors.AsType[*store.HeldError](err); ok {
		f := finding("lock", Doubtful, "held by %s", cmp.Or(held.Who, "another run"))
		if !held.Since.IsZero() {
			f.Detail += " since " + held.Since.UTC().Format(time.RFC3339)
		}
		if held.Outlives {
			f.Detail += fmt.Sprintf(", with the ID %.200q", held.ID)
			return []Finding{f.then("A run waits for it. If the holder has died, run fleet-vms state unlock ID.")}
		}
		return []Finding{f.then("A run may have to wait for it. The lock ends with its holder.")}
	} else if err != nil {
		return found("lock", Faulty, fault.All(err))
	}
	defer s.Close(ctx)
	if leased, isLease := s.(store.Leased); isLease {
		if err := leased.Appraise(ctx); err != nil {
			return found("lock", Faulty, fault.All(err))
		}
	}
	return []Finding{finding("lock", Healthy, "free")}
}
