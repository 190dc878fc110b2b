package checkout

import (
	"net/url"
	"path"
	"strings"
)

// ParseModuleSource splits the source of a module that lies in a git
// repository. It reports false for every other source, and for one with an
// argument that Clone would not honour, such as sshkey.
func ParseModuleSource(source string) (repository, ref, subdir string, ok bool) {
	source, forced := strings.CutPrefix(source, "git::")
	source, rawQuery, _ := strings.Cut(source, "?")
	query, err := url.ParseQuery(rawQuery)
	ref = query.Get("ref")
	query.Del("ref")
	query.Del("depth")
	if err != nil || len(query) > 0 {
		return "", "", "", false
	}
	repository, subdir = cutSubdir(source)
	switch parts := strings.SplitN(repository, "/", 4); {
	case len(parts) >= 3 && (parts[0] == "github.com" || parts[0] == "bitbucket.org"):
		repository = "https://" + strings.TrimSuffix(path.Join(parts[:3]...), ".git") + ".git"
		subdir = path.Join(append(parts[3:], subdir)...)
	case !forced && (!strings.HasPrefix(repository, "git@") || !scpStyle.MatchString(repository)):
		return "", "", "", false
	}
	subdir = path.Clean(subdir)
	if subdir == "." {
		subdir = ""
	}
	if repository == "" || subdir == ".." || strings.HasPrefix(subdir, "../") || path.IsAbs(subdir) {
		return "", "", "", false
	}
	return repository, ref, subdir, true
}

// cutSubdir splits at the first double slash that is not the scheme's.
func cutSubdir(source string) (repository, subdir string) {
	start := 0
	if i := strings.Index(source, "://"); i >= 0 {
		start = i + len("://")
	}
	repository, subdir, _ = strings.Cut(source[start:], "//")
	return source[:start] + repository, subdir
}
