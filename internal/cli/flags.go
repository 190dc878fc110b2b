package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"fleet.vms/internal/request"
)

// environmentKey is the annotation under which a flag names its variable.
const environmentKey = "environment"

// sourceFlags choose the configuration. One on the command line outranks all three variables.
var sourceFlags = []string{"repo-url", "config-dir", "starter"}

// projectFlags gives cmd the flags that find a configuration, its variables and
// its state. The request is filled in by the time cmd runs.
func projectFlags(cmd *cobra.Command) *request.Request {
	req := request.Defaults()
	req.NoInventory, req.CommandLine = true, true
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&req.RepoURL, "repo-url", "", "the configuration's git `URL`")
	f.StringVar(&req.RepoVersion, "repo-version", req.RepoVersion, "its branch, tag or commit (`REF`)")
	f.StringVar(&req.ConfigDir, "config-dir", "", "a configuration in `DIR`, which is never written to")
	f.BoolVar(&req.Starter, "starter", false, "the configuration that is built in")
	f.StringVar(&req.Env, "env", req.Env, "the environment's `NAME`")
	f.StringVar(&req.ProjectDir, "project-dir", "", "the root module's `DIR` inside the configuration; envs/NAME if not set")
	f.StringVar(&req.LocalCheckout, "local-checkout", "", "keep the clone in `DIR`; local edits there are discarded")
	f.StringVar(&req.VarFile, "var-file", "", "the private tfvars `FILE`")
	f.StringVar(&req.InventoryDir, "inventory-dir", "", "with no --var-file, use opentofu/NAME.tfvars in `DIR`")
	f.StringSliceVar(&req.RequiredEnv, "required-env", nil, "more `VARIABLES` that must be set")
	choice(cmd, &req.Backend, "backend", "where the state is, if not as the configuration says", "pg", "local")
	f.StringVar(&req.LocalStateDir, "local-state-dir", req.LocalStateDir, "the `DIR` of a local state")
	f.StringVar(&req.Target, "target", req.Target, "a VM's `ADDRESS`, with {name} for its name")
	f.DurationVar(&req.LockTimeout, "lock-timeout", req.LockTimeout, "how long to wait for the state's lock")
	f.Var(pairs{&req.Providers, true}, "provider", "allow only this provider, as `SOURCE[=VERSION]`; repeatable")
	f.StringVar(&req.Who, "who", "", "the `NAME` that others see as the lock's holder; user@host if not set")
	standing(f, "repo-url", "repo-version", "config-dir", "starter", "env", "project-dir", "local-checkout", "var-file",
		"inventory-dir", "required-env", "backend", "local-state-dir", "target", "lock-timeout", "provider", "who")
	f.Var(pairs{&req.RawVariables, false}, "var", "`NAME=VALUE` that outranks every file; repeatable; not for secrets")
	for _, name := range []string{"config-dir", "local-checkout", "inventory-dir", "local-state-dir"} {
		_ = cmd.MarkFlagDirname(name) // fails only for a flag that does not exist
	}
	return &req
}

// standing lets flags take their default from FLEET_VMS_NAME. It is for what
// holds from run to run: never for a target, a consent or a digest.
func standing(f *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag, variable := f.Lookup(name), "FLEET_VMS_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		flag.Usage += " [$" + variable + "]"
		_ = f.SetAnnotation(name, environmentKey, []string{variable}) // the flag was just looked up
	}
}

// applyEnvironment sets each standing flag that the command line left out.
func applyEnvironment(f *pflag.FlagSet) error {
	sourceGiven := slices.ContainsFunc(sourceFlags, f.Changed)
	var errs []error
	f.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || (sourceGiven && slices.Contains(sourceFlags, flag.Name)) {
			return
		}
		for _, variable := range flag.Annotations[environmentKey] {
			if value := os.Getenv(variable); value != "" {
				if err := flag.Value.Set(value); err != nil {
					errs = append(errs, fmt.Errorf("invalid %s: %w", variable, err))
				}
			}
		}
	})
	return errors.Join(errs...)
}

var (
	roleVariable = regexp.MustCompile(`\bvms_[a-z_]+`)
	singular     = map[string]string{"vms_variables": "var", "vms_extra_targets": "extra-target", "vms_providers": "provider", "vms_outputs": "output"}
)

// flagsFor says which of f's flags stands for each of the role's variables that a message names.
func flagsFor(message string, f *pflag.FlagSet) (pairs []string) {
	for _, variable := range roleVariable.FindAllString(message, -1) {
		flag := cmp.Or(singular[variable], strings.ReplaceAll(strings.TrimPrefix(variable, "vms_"), "_", "-"))
		if pair := variable + " is --" + flag; f != nil && f.Lookup(flag) != nil && !slices.Contains(pairs, pair) {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// choice gives cmd a flag that takes, and completes to, one of a few words.
func choice(cmd *cobra.Command, into *string, name, usage string, words ...string) {
	cmd.Flags().Var(oneOf{into, words}, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // the flag is new
}

type oneOf struct {
	into  *string
	words []string
}

func (o oneOf) String() string { return *o.into }
func (o oneOf) Type() string   { return strings.Join(o.words, "|") }

func (o oneOf) Set(word string) error {
	if !slices.Contains(o.words, word) {
		return fmt.Errorf("use one of %s", strings.Join(o.words, ", "))
	}
	*o.into = word
	return nil
}

// pairs is a repeatable NAME=VALUE whose value is kept as typed, commas and all.
type pairs struct {
	into          *map[string]string
	valueOptional bool
}

func (p pairs) String() string { return "" }
func (p pairs) Type() string   { return "pair" }

func (p pairs) Set(text string) error {
	name, value, found := strings.Cut(text, "=")
	if name = strings.TrimSpace(name); name == "" || (!found && !p.valueOptional) {
		return errors.New("write NAME=VALUE")
	}
	if *p.into == nil {
		*p.into = map[string]string{}
	}
	(*p.into)[name] = value
	return nil
}
