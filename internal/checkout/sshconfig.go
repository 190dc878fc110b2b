package checkout

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const maxIncludeDepth = 16 // as in OpenSSH

// sshConfig gathers what the user's ssh configuration sets for one host. It passes over all that it does not know,
// since the file is shared with every version of ssh. The Go libraries for it refuse or misread most Match blocks.
type sshConfig struct {
	host      string                 // as the URL has it
	options   map[string][]sshOption // by name in lower case; the first counts, unless the option is a list
	undecided []sshOption            // those under a Match that we cannot judge

	wantsFinal, final bool // a "Match final" has the files read a second time, for the host's real name
	tooDeep           bool
}

type sshOption struct {
	name  string // as written
	args  []string
	place string
}

// verdict says whether a block applies. The lesser of two is that of both together.
type verdict int

const (
	fails verdict = iota
	undecided
	holds
)

func holdsIf(condition bool) verdict {
	if condition {
		return holds
	}
	return fails
}

func (c *sshConfig) add(o sshOption) {
	if name := strings.ToLower(o.name); len(o.args) > 0 {
		c.options[name] = append(c.options[name], o)
	}
}

func (c *sshConfig) args(name string) []string {
	if found := c.options[name]; len(found) > 0 {
		return found[0].args
	}
	return nil
}

func (c *sshConfig) value(name string) string { return cmp.Or(c.args(name)...) }

func (c *sshConfig) hostName() string {
	return strings.ToLower(strings.ReplaceAll(cmp.Or(c.value("hostname"), c.host), "%h", c.host))
}

func (c *sshConfig) user() string { return cmp.Or(c.value("user"), localUser()) }

func (c *sshConfig) load(file string) {
	c.read(file, holds, 0)
	if c.wantsFinal {
		c.add(sshOption{name: "hostname", args: []string{c.host}}) // The second pass cannot rename the host.
		c.final = true
		c.read(file, holds, 0)
	}
}

// read takes in a file that was included by a block with the verdict outer.
func (c *sshConfig) read(file string, outer verdict, depth int) {
	text, _ := os.ReadFile(file) // Most users have none.
	block := outer
	for i, line := range strings.Split(string(text), "\n") {
		o := parseSSHOption(line, fmt.Sprintf("%s line %d", file, i+1))
		switch name := strings.ToLower(o.name); {
		case name == "host" && c.final:
			block = min(outer, holdsIf(matchesList(c.hostName(), o.args)))
		case name == "host":
			block = min(outer, holdsIf(matchesList(c.host, o.args)))
		case name == "match":
			block = min(outer, c.match(o.args))
		case block == fails:
		case name == "include":
			c.include(o.args, block, depth+1)
		case block == undecided:
			c.undecided = append(c.undecided, o)
		default:
			c.add(o)
		}
	}
}

// include reads nothing more once it has been too deep, since a file that includes itself twice would take for ever.
func (c *sshConfig) include(patterns []string, block verdict, depth int) {
	c.tooDeep = c.tooDeep || depth > maxIncludeDepth
	for _, pattern := range patterns {
		pattern = c.expand(pattern)
		if !filepath.IsAbs(pattern) {
			pattern = expandHome("~/.ssh/" + pattern)
		}
		files, _ := filepath.Glob(pattern) // A malformed pattern names no file.
		for _, file := range files {
			hidden := strings.HasPrefix(filepath.Base(file), ".") && !strings.HasPrefix(filepath.Base(pattern), ".")
			if !hidden && !c.tooDeep {
				c.read(file, block, depth)
			}
		}
	}
}

// match judges the criteria of a Match line. It never runs the command of an exec.
func (c *sshConfig) match(words []string) verdict {
	all := holds
	for i := 0; i < len(words); i++ {
		name, negated := strings.CutPrefix(words[i], "!")
		name, list, joined := strings.Cut(name, "=")
		name = strings.ToLower(name)
		if !joined && !slices.Contains([]string{"all", "canonical", "final"}, name) && i+1 < len(words) {
			i++
			list = words[i]
		}
		one := c.criterion(name, list)
		if negated {
			one = holds - one
		}
		all = min(all, one)
	}
	return all
}

func (c *sshConfig) criterion(name, list string) verdict {
	hosts, users := strings.Split(strings.ToLower(list), ","), strings.Split(list, ",")
	switch name {
	case "all":
		return holds
	case "canonical", "final":
		c.wantsFinal = c.wantsFinal || name == "final"
		return holdsIf(c.final)
	case "host":
		return holdsIf(matchesList(c.hostName(), hosts))
	case "originalhost":
		return holdsIf(matchesList(strings.ToLower(c.host), hosts))
	case "user":
		return holdsIf(matchesList(c.user(), users))
	case "localuser":
		return holdsIf(matchesList(localUser(), users))
	}
	return undecided
}

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".")

// matchesList reports whether name fits one of the patterns, and none of those that begin with "!".
func matchesList(name string, patterns []string) (found bool) {
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		fits, _ := regexp.MatchString("^"+wildcards.Replace(regexp.QuoteMeta(pattern))+"$", name)
		if fits && negated {
			return false
		}
		found = found || fits
	}
	return found
}

var (
	sshLine     = regexp.MustCompile(`^\s*(\w*)\s*=?(.*)`)
	sshWord     = regexp.MustCompile(`(?:"(?:\\.|[^"])*"|'[^']*'|\\.|\S)+`)
	sshQuoting  = regexp.MustCompile(`"([^"]*)"|'([^']*)'|\\(["'\\ ])`)
	sshVariable = regexp.MustCompile(`\$\{\w+\}`)
)

func parseSSHOption(line, place string) sshOption {
	parts := sshLine.FindStringSubmatch(line)
	o := sshOption{name: parts[1], place: place}
	for _, word := range sshWord.FindAllString(parts[2], -1) {
		if strings.HasPrefix(word, "#") {
			break
		}
		o.args = append(o.args, sshQuoting.ReplaceAllString(word, "$1$2$3"))
	}
	return o
}

// expand fills in what ssh does in a file's name.
func (c *sshConfig) expand(name string) string {
	name = strings.NewReplacer("%%", "%", "%d", expandHome("~"), "%u", localUser(), "%r", c.user(),
		"%h", c.hostName(), "%n", c.host, "%p", cmp.Or(c.value("port"), "22")).Replace(name)
	return expandHome(sshVariable.ReplaceAllStringFunc(name, os.ExpandEnv))
}
