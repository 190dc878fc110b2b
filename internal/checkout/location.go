package checkout

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/home"
)

// location is where a repository is. Its String holds no credential.
type location struct {
	scheme, host, port, path string
	user, password           string
	token                    string // from TokenVariable; sent only to a server that asks for one
}

var scpStyle = regexp.MustCompile(`^(?:([^@/]+)@)?(\[[0-9a-fA-F:]+\]|[^@/:]+):(.+)$`)

func locate(text string) (location, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "://") {
		return locateURL(text)
	}
	m := scpStyle.FindStringSubmatch(text)
	if m != nil && !strings.Contains(m[3], "@") && !strings.Contains(m[1], ":") {
		return location{scheme: "ssh", user: m[1], host: strings.Trim(m[2], "[]"), path: m[3]}, nil
	}
	if m != nil || text == "" {
		return location{}, malformed()
	}
	abs, err := filepath.Abs(expandHome(text))
	return location{scheme: "file", path: abs}, err
}

func locateURL(text string) (location, error) {
	u, err := url.Parse(text)
	// A slash in a password ends the host early, and leaves the rest of the password in the path.
	if err != nil || u.RawQuery != "" || u.Fragment != "" ||
		(strings.HasPrefix(u.Scheme, "http") && u.User == nil && strings.Contains(u.Path, "@")) {
		return location{}, malformed()
	}
	at := location{scheme: u.Scheme, host: u.Hostname(), port: u.Port(), path: u.Path, user: u.User.Username()}
	at.password, _ = u.User.Password()
	switch u.Scheme {
	case "https", "http":
		at.path, at.token = strings.TrimRight(u.EscapedPath(), "/"), strings.TrimSpace(os.Getenv(TokenVariable))
	case "ssh", "git+ssh":
		at.scheme = "ssh"
		if strings.HasPrefix(at.path, "/~") {
			at.path = at.path[1:]
		}
	case "file":
		if at.host != "" && at.host != "localhost" {
			return location{}, malformed()
		}
		return location{scheme: "file", path: filepath.Clean(u.Path)}, nil
	default:
		return location{}, fault.New(fault.Request, "Unsupported git URL",
			"Repositories are not fetched over %s://.", u.Scheme).
			Then("Use an https, ssh or file URL.")
	}
	if at.host == "" {
		return location{}, malformed()
	}
	return at, nil
}

// malformed does not quote the URL, since it cannot tell which part is a credential.
func malformed() error {
	return fault.New(fault.Request, "Malformed git URL",
		"It is none of https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH, file:///PATH or a path.").
		Then("Correct it. Percent-encode any of / ? # %% in a password, or put the token in %s.", TokenVariable)
}

func (l location) web() bool { return l.scheme == "https" || l.scheme == "http" }

func (l location) authority() string {
	host := l.host
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if l.port != "" {
		host += ":" + l.port
	}
	return host
}

func (l location) String() string {
	switch {
	case l.scheme == "file":
		return l.path
	case l.web() || l.port != "":
		return l.scheme + "://" + l.authority() + "/" + strings.TrimPrefix(l.path, "/")
	}
	return l.authority() + ":" + l.path
}

// namedBy returns l as a repository that parent refers to: it shares parent's
// credentials if it is on the same server, and otherwise gets none of them.
func (l location) namedBy(parent location) location {
	same := l.scheme == parent.scheme && strings.EqualFold(l.authority(), parent.authority())
	if same && l.user == "" {
		l.user, l.password = parent.user, parent.password
	}
	if parent.scheme != "file" && !strings.EqualFold(l.host, parent.host) {
		l.token = ""
	}
	return l
}

// submodule returns the location that a URL in l's .gitmodules names.
func (l location) submodule(text string) (location, error) {
	if strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../") {
		l.path = path.Join(l.path, text)
		return l, nil
	}
	at, err := locate(text)
	if err == nil && at.scheme == "file" && l.scheme != "file" {
		err = fault.New(fault.Configuration, "Submodule refused",
			"%s has a submodule at %s, which is a folder of this machine.", l, at).
			Then("Give it an https or ssh URL in .gitmodules.")
	}
	if l.scheme != "file" && l.token == "" && l.web() {
		at.token = ""
	}
	return at.namedBy(l), err
}

// tokenLogin returns the user and password that stand for l.token.
func (l location) tokenLogin() (user, password string) {
	if user, password, found := strings.Cut(l.token, ":"); found {
		return user, password
	}
	return cmp.Or(l.user, "x-access-token"), l.token
}

// Secrets returns the credentials that fetching from a URL could use, in each
// form that they could take, for masking.
func Secrets(text string) []string {
	const shortestToken = 12 // a shorter lone user is a name, and masking it would garble messages
	var found []string
	add := func(user, password, secret string) {
		if secret != "" {
			found = append(found, secret, base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
		}
	}
	user, password := location{token: strings.TrimSpace(os.Getenv(TokenVariable))}.tokenLogin()
	add(user, password, password)
	// By hand, so that a URL too broken to parse is covered as well.
	_, rest, isURL := strings.Cut(text, "://")
	if end := strings.LastIndex(rest, "@"); isURL && end >= 0 {
		user, password, _ := strings.Cut(rest[:end], ":")
		add(unescape(user), unescape(password), password)
		add(unescape(user), unescape(password), unescape(password))
		if len(user) >= shortestToken && (password == "" || password == "x-oauth-basic") {
			add(user, password, user)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

// expandHome leaves ~ in place if there is no home folder, so that the name leads nowhere.
func expandHome(name string) string {
	name, _ = home.Expand(name)
	return name
}
