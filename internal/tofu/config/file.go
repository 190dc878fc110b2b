package config

import (
	"bytes"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/budget"
)

// Limits on what is read, far above real use. Nesting is bounded because the parser recurses.
const (
	MaxFileSize = 16 << 20
	MaxNesting  = 1000
	maxTreeSize = 64 << 20
)

// ReadFile returns the text of a user's file as UTF-8 without a byte order mark.
// Faults call the file name.
func ReadFile(path, name string) ([]byte, error) {
	unreadable := func(err error) error {
		return fault.New(fault.Configuration, "File cannot be read", "%w.", err).In(fault.Place{File: name}).
			Then("Check the path and the file's permissions.")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, unreadable(err)
	}
	defer func() { _ = f.Close() }()
	src, err := io.ReadAll(io.LimitReader(f, MaxFileSize+1))
	if err != nil {
		return nil, unreadable(err)
	}
	if len(src) > MaxFileSize {
		return nil, fault.New(fault.Configuration, "File is too large", "The limit is %d MiB.", MaxFileSize>>20).
			In(fault.Place{File: name}).Then("Check that this is the right file, or split it.")
	}
	if bytes.HasPrefix(src, []byte("$ANSIBLE_VAULT;")) {
		return nil, fault.New(fault.Configuration, "File is encrypted with ansible-vault",
			"Only plain HCL and JSON can be read.").
			In(fault.Place{File: name}).
			Then("Keep secrets in TF_VAR_ variables or vms_variables, and this file in plain text.")
	}
	src, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), src)
	if err != nil {
		return nil, unreadable(err)
	}
	return src, nil
}

var bareReturn = regexp.MustCompile(`\r[^\r\n]`)

// Parse parses HCL, or JSON if name ends in .json. Only the first syntax error
// is told, since those after it are mostly its echoes.
func Parse(src []byte, name string) (hcl.Body, error) {
	if err := CheckNesting(src, name); err != nil {
		return nil, err
	}
	// An editor shows it as a line's end, but a comment would run on past it.
	if at := bareReturn.FindIndex(src); at != nil && !bytes.Contains(src, []byte{0}) {
		return nil, fault.New(fault.Configuration, "Line ends in a bare carriage return",
			"HCL does not take that as the end of a line.").
			In(fault.Place{File: name, Line: 1 + bytes.Count(src[:at[0]], []byte("\n"))}).
			Then("Save the file with LF or CRLF line ends.")
	}
	parse := budget.ParseConfig
	if strings.HasSuffix(strings.ToLower(name), ".json") {
		parse = budget.ParseJSON
	}
	body, diags := parse(src, name)
	if faults := fault.All(fault.FromHCL(diags)); len(faults) > 0 {
		return nil, faults[0].Then("%s", syntaxAdvice(src))
	}
	return body, nil
}

// syntaxAdvice names the causes of a syntax error that can't be seen in an editor.
func syntaxAdvice(src []byte) string {
	switch {
	case bytes.Contains(src, []byte{0}):
		return "The file seems to be UTF-16 or binary. Save it as UTF-8."
	case bytes.Contains(src, []byte("\n<<<<<<< ")) || bytes.HasPrefix(src, []byte("<<<<<<< ")):
		return "The file holds the marks of a merge conflict. Resolve it and run again."
	case bytes.ContainsAny(src, "\u00a0\u200b\u202f\ufeff"):
		return "The file holds a no-break or zero-width space, as pasted text may. Retype that line and run again."
	}
	return "Correct the file and run again."
}

// CheckNesting refuses text whose brackets are nested beyond MaxNesting.
func CheckNesting(src []byte, name string) error {
	depth := 0
	for i, c := range src {
		switch c {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth = max(depth-1, 0)
		}
		if depth > MaxNesting {
			return fault.New(fault.Configuration, "Brackets are nested too deeply", "The limit is %d.", MaxNesting).
				In(fault.Place{File: name, Line: 1 + bytes.Count(src[:i], []byte("\n"))}).
				Then("Check that this is the right file.")
		}
	}
	return nil
}

// moduleFiles picks a module's files from the sorted names in its folder.
func moduleFiles(names []string) (primary, overrides []string) {
	for _, name := range names {
		if strings.HasPrefix(name, ".") {
			continue
		}
		plain := strings.TrimSuffix(name, ".json")
		stem, isTF := strings.CutSuffix(plain, ".tf")
		if isTF && slices.Contains(names, stem+".tofu"+name[len(plain):]) {
			continue
		}
		stem, isTofu := strings.CutSuffix(stem, ".tofu")
		switch {
		case !isTF && !isTofu:
		case stem == "override" || strings.HasSuffix(stem, "_override"):
			overrides = append(overrides, name)
		default:
			primary = append(primary, name)
		}
	}
	return primary, overrides
}
