package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"fleet.vms/internal/request"
	"fleet.vms/internal/rules"
)

// environmentKey is the annotation under which a flag names its variable.
const environmentKey = "environment"

// sourceFlags choose the configuration. One on the command line outranks all three variables.
var sourceFlags = []string{"repo-url", "config-dir", "starter"}

// projectFlags gives cmd the flags that find a configuration, its variables and
// its state. The request is filled in by the time cmd runs.
func projectFlags(cmd *cobra.Command) *request.Request {
	return requestFlags(cmd, request.OtherCommand)
}

// requestFlags gives cmd a flag for each option that way takes, and returns the request that they fill in.
func requestFlags(cmd *cobra.Command, way request.Way) *request.Request {
	req := request.Defaults()
	req.NoInventory, req.CommandLine = true, true
	f := cmd.Flags()
	f.SortFlags = false
	addProjectFileFlag(cmd, &req)
	for _, o := range req.Options(way) {
		addFlag(cmd, o)
		if variable := o.EnvName(); variable != "" {
			takeFromEnvironment(f, o.FlagName(), variable)
		}
		if o.Path == request.Folder {
			_ = cmd.MarkFlagDirname(o.FlagName()) // the flag exists
		}
	}
	return &req
}

// takeFromEnvironment makes a variable the default of a flag.
func takeFromEnvironment(f *pflag.FlagSet, name, variable string) {
	f.Lookup(name).Usage += " [$" + variable + "]"
	_ = f.SetAnnotation(name, environmentKey, []string{variable}) // the flag exists
}

// addFlag gives cmd the flag that sets o's field. What the field holds now is the default.
func addFlag(cmd *cobra.Command, o request.Option) {
	f, name := cmd.Flags(), o.FlagName()
	switch field := o.Field.(type) {
	case *string:
		if o.Choices != nil {
			choice(cmd, field, name, o.Help, o.Choices...)
		} else {
			f.StringVar(field, name, *field, o.Help)
		}
	case *bool:
		if o.Negated {
			f.VarPF(negated{field}, name, "", o.Help).NoOptDefVal = "true"
		} else {
			f.BoolVar(field, name, *field, o.Help)
		}
	case *int:
		f.IntVar(field, name, *field, o.Help)
	case *time.Duration:
		f.DurationVar(field, name, *field, o.Help)
	case *[]string:
		if o.KeepCommas {
			f.StringArrayVar(field, name, *field, o.Help)
		} else {
			f.StringSliceVar(field, name, *field, o.Help)
		}
	case *map[string]string:
		f.Var(pairs{field, o.ValueOptional}, name, o.Help)
	case *map[string][]string:
		f.Var(pairLists{field}, name, o.Help)
	case *[]rules.Rule:
		f.Var(ruleList{field}, name, o.Help)
	case *request.BackendConfig:
		f.Var(entries{field}, name, o.Help)
	default:
		panic(fmt.Sprintf("the option %s is a %T, which has no kind of flag", o.Name, o.Field))
	}
}

// checkCounts makes a count below 1 a mistake of usage, as is a word that is no number.
func checkCounts(options []request.Option) error {
	var flags []string
	tooFew := false
	for _, o := range options {
		if count, isCount := o.Field.(*int); isCount && o.Default != nil {
			flags = append(flags, "--"+o.FlagName())
			tooFew = tooFew || *count < 1
		}
	}
	if tooFew {
		return usagef("%s must be at least 1", strings.Join(flags, " and "))
	}
	return nil
}

// applyEnvironment sets each flag that the command line left out from its FLEET_VMS_* variable, if it has one.
func applyEnvironment(f *pflag.FlagSet) error {
	sourceGiven := slices.ContainsFunc(sourceFlags, f.Changed)
	var errs []error
	f.VisitAll(func(flag *pflag.Flag) {
		_, adds := flag.Value.(ruleList)
		if (flag.Changed && !adds) || (sourceGiven && slices.Contains(sourceFlags, flag.Name)) {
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

var roleVariable = regexp.MustCompile(`\bvms_[a-z_]+`)

// flagsFor says which of f's flags stands for each of the role's variables that a message names.
func flagsFor(message string, f *pflag.FlagSet) (pairs []string) {
	if f == nil {
		return nil
	}
	flagOf := map[string]string{}
	for _, o := range new(request.Request).Options(request.Commands) {
		flagOf["vms_"+o.Name] = o.FlagName()
	}
	for _, variable := range roleVariable.FindAllString(message, -1) {
		pair := variable + " is --" + flagOf[variable]
		if f.Lookup(flagOf[variable]) != nil && !slices.Contains(pairs, pair) {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// choice gives cmd a flag that takes, and completes to, one of a few words.
func choice(cmd *cobra.Command, into *string, name, usage string, words ...string) {
	cmd.Flags().Var(oneOf{into, words}, name, usage)
	complete := cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc(name, complete) // the flag is new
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
	name = strings.TrimSpace(name)
	if name == "" || (!found && !p.valueOptional) {
		return errors.New("write NAME=VALUE")
	}
	if *p.into == nil {
		*p.into = map[string]string{}
	}
	(*p.into)[name] = value
	return nil
}

// pairLists is a repeatable NAME=VALUE in which a name gathers its values. Since a variable can't be repeated, commas
// and line ends separate pairs, and a value with no name belongs to the name before it.
type pairLists struct{ into *map[string][]string }

func (p pairLists) String() string { return "" }
func (p pairLists) Type() string   { return "pair" }

func (p pairLists) Set(text string) error {
	if *p.into == nil {
		*p.into = map[string][]string{}
	}
	name := ""
	for entry := range strings.SplitSeq(strings.ReplaceAll(text, "\n", ","), ",") {
		if before, value, found := strings.Cut(entry, "="); found {
			name, entry = strings.TrimSpace(before), value
		} else if name != "" && strings.TrimSpace(entry) == "" {
			continue
		}
		if name == "" {
			return errors.New("write HOST=SHA256")
		}
		(*p.into)[name] = append((*p.into)[name], entry)
	}
	return nil
}

// entries is a repeatable text that is read later, since the error for a flag would quote a secret in it.
type entries struct{ into *request.BackendConfig }

func (e entries) String() string { return "" }
func (e entries) Type() string   { return "pair" }

func (e entries) Set(text string) error {
	if text != "" {
		*e.into = append(*e.into, text)
	}
	return nil
}

// negated is a boolean flag whose field holds the opposite.
type negated struct{ into *bool }

func (n negated) String() string { return strconv.FormatBool(!*n.into) }
func (n negated) Type() string   { return "bool" }

func (n negated) Set(text string) error {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return errors.New("use true or false")
	}
	*n.into = !value
	return nil
}
