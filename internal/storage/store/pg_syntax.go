package store

import (
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// settings are what a connection string says, by the names of its KEY=VALUE form.
type settings map[string]string

// errSyntax stands for any error of a parser, whose own text would quote the string.
var errSyntax = errors.New("not a connection string")

// blank is what unicode.IsSpace accepts.
const blank = `\s\v\x{85}\p{Z}`

var (
	// pair is one KEY=VALUE. The value is in quotes, or bare, or missing at the very end.
	pair = regexp.MustCompile(`(?s)^([^=` + blank + `]*)[` + blank + `]*=[` + blank + `]*` +
		`(?:'((?:\\.|[^\\'])*)'|((?:\\.|[^\\'` + blank + `])(?:\\.|[^\\` + blank + `])*)|$)`)
	leadingBlanks = regexp.MustCompile(`^[` + blank + `]+`)
	escaped       = regexp.MustCompile(`(?s)\\(.)`)
	settingName   = regexp.MustCompile(`^[\pL_][\pL\d_.$]*$`)
)

func isURL(text string) bool {
	return strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://")
}

// parseSettings splits a connection string as lib/pq, OpenTofu's driver, does.
func parseSettings(text string) (s settings, err error) {
	if trimmed := strings.TrimSpace(text); isURL(trimmed) {
		s, err = parseURL(trimmed)
	} else {
		s, err = parsePairs(text)
	}
	// A mistyped scheme makes one key of the whole URL, and the server would quote it.
	for name := range s {
		if !settingName.MatchString(name) {
			return nil, errSyntax
		}
	}
	return s, err
}

func parsePairs(text string) (settings, error) {
	s := settings{}
	for {
		text = leadingBlanks.ReplaceAllString(text, "")
		if text == "" {
			return s, nil
		}
		match := pair.FindStringSubmatch(text)
		if match == nil {
			return nil, errSyntax
		}
		s[match[1]] = escaped.ReplaceAllString(match[2]+match[3], "$1")
		text = text[len(match[0]):]
	}
}

// parseURL follows net/url, where pgx follows libpq: the password ends at the last @
// and not at the first, a # starts a fragment, and a + in the query is a space.
func parseURL(text string) (settings, error) {
	u, err := url.Parse(text)
	// A list of hosts is beyond lib/pq.
	if err != nil || strings.Contains(u.Host, ",") {
		return nil, errSyntax
	}
	s := settings{}
	add := func(name, value string) {
		// Of a setting that is given in its place and in the query too, lib/pq takes the one that sorts last.
		if old, given := s[name]; value != "" && (!given || quoted(value) > quoted(old)) {
			s[name] = value
		}
	}
	password, _ := u.User.Password()
	add("user", u.User.Username())
	add("password", password)
	add("host", u.Hostname())
	add("port", u.Port())
	add("dbname", strings.TrimPrefix(u.Path, "/"))
	for name, values := range u.Query() {
		add(name, values[0])
	}
	return s, nil
}

func quoted(value string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
}

// pairs returns the settings in a form that every driver reads alike.
func (s settings) pairs() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		words = append(words, name+"="+quoted(s[name]))
	}
	return strings.Join(words, " ")
}
