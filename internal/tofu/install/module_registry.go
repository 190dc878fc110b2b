package install

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"

	regaddr "github.com/opentofu/registry-address/v2"

	"fleet.vms/internal/fault"
)

const (
	locationHeader = "X-Terraform-Get"
	locationHops   = 5
)

// ask reads a document about p from its registry.
func (m *Modules) ask(ctx context.Context, p regaddr.ModulePackage, name string) ([]byte, answer, error) {
	host := p.Host.String()
	base, err := m.bases.get(host, func() (*url.URL, error) { return m.settings.service(ctx, host, "modules.v1") })
	if errors.Is(err, errNotOffered) {
		err = fault.New(fault.Configuration, "Host is not a module registry", "%s offers no modules.", host).
			Then("Check the source. That of a git repository begins with git::https://.")
	}
	if err != nil {
		return nil, answer{}, err
	}
	at := base.JoinPath(p.Namespace, p.Name, p.TargetSystem, name)
	text, got, err := m.settings.web.document(ctx, at, m.settings.tokens[host])
	if errors.Is(err, errNotOffered) {
		err = fault.New(fault.Configuration, "Module not found",
			"%s is not in its registry, or is hidden from this user: there is no %s.", p.ForDisplay(), display(at)).
			Then("Check the source, and the token for %s. A local path begins with ./ or ../.", host)
	}
	got.at = at // As in OpenTofu, a relative location does not follow a redirect.
	return text, got, err
}

func (m *Modules) listVersions(ctx context.Context, p regaddr.ModulePackage) ([]string, error) {
	text, got, err := m.ask(ctx, p, "versions")
	if err != nil {
		return nil, err
	}
	var list struct {
		Modules []struct{ Versions []struct{ Version string } }
	}
	if err := json.Unmarshal(text, &list); err != nil || len(list.Modules) == 0 {
		return nil, invalidAnswer(got.at, errors.New("it is not a list of versions"))
	}
	var names []string
	for _, v := range list.Modules[0].Versions { // Any others are its dependencies.
		names = append(names, v.Version)
	}
	return names, nil
}

// download puts a release's package in the new folder dir, and returns the module's subfolder in it.
func (m *Modules) download(ctx context.Context, r moduleRelease, dir string, clone Clone) (string, error) {
	text, got, err := m.ask(ctx, r.ModulePackage, r.version+"/download")
	if err != nil {
		return "", err
	}
	var body struct {
		Location string
		// If it is present, the location is a plain link to an archive.
		WithToken *bool `json:"use_registry_credentials"`
	}
	_ = json.Unmarshal(text, &body) // An answer that has its location in the header needs no body.
	if body.WithToken == nil {
		return m.follow(ctx, got.at, cmp.Or(body.Location, got.header.Get(locationHeader)), dir, clone)
	}
	link, err := resolveLink(got.at, body.Location)
	if err != nil {
		return "", err
	}
	token := ""
	if *body.WithToken {
		token = m.settings.tokens[r.Host.String()]
	}
	return "", m.fetchArchive(ctx, link, token, "", dir)
}

var (
	webLocation   = regexp.MustCompile(`^(?:https?::)?((?:https?://|\.{0,2}/)[^?]*?)(?://([^?]*))?(\?.*)?$`)
	locationKind  = regexp.MustCompile(`^\w+(::|://)`)
	archiveSuffix = regexp.MustCompile(`\.(zip|tar\.gz|tgz|tar\.bz2|tar\.tbz2|tar\.xz|txz)$`)
)

// follow fetches from a location, which is written like a module's source. A web address that is no archive's
// answers with another location. No fault quotes a location, as it may hold a token.
func (m *Modules) follow(ctx context.Context, from *url.URL, location, dir string, clone Clone) (string, error) {
	subdir := ""
	for range locationHops {
		if location == "" {
			return "", invalidAnswer(from, errors.New("it does not say where the module is"))
		}
		parts := webLocation.FindStringSubmatch(location)
		if parts == nil {
			inner, isGit, err := clone(location, dir)
			if !isGit {
				err = fault.New(fault.Remote, "Module's location is not supported",
					"%s names a place (%s...) that is neither a git repository nor an archive on the web.",
					display(from), locationKind.FindString(location)).
					Then("Run `tofu get` in vms_config_dir. What it installs is used.")
			}
			return path.Join(inner, subdir), err
		}
		subdir = path.Join(parts[2], subdir)
		link, err := resolveLink(from, parts[1]+parts[3])
		if err != nil {
			return "", err
		}
		if takeArgument(link, "archive") != "" || archiveSuffix.MatchString(link.Path) {
			checksum := takeArgument(link, "checksum")
			return subdir, m.fetchArchive(ctx, link, "", checksum, dir)
		}
		link.RawQuery = strings.TrimPrefix(link.RawQuery+"&terraform-get=1", "&")
		_, got, err := m.settings.web.document(ctx, link, "")
		if err != nil {
			return "", mustExist(link, err)
		}
		from, location = link, got.header.Get(locationHeader)
	}
	return "", invalidAnswer(from, errors.New("each location leads to another"))
}

// takeArgument removes an argument that is meant for us. A query without it stays as it is, since it may be signed.
func takeArgument(u *url.URL, name string) string {
	query := u.Query()
	value := query.Get(name)
	if value != "" {
		query.Del(name)
		u.RawQuery = query.Encode()
	}
	return value
}

func (m *Modules) fetchArchive(ctx context.Context, link *url.URL, token, checksum, dir string) error {
	archive := dir + ".archive"
	defer os.Remove(archive)
	if err := m.settings.web.download(ctx, link, token, moduleSizeLimit, archive); err != nil {
		return err
	}
	err := verifyChecksum(archive, checksum)
	if err == nil {
		err = unpackModule(archive, dir, moduleLimits{bytes: moduleSizeLimit, entries: moduleEntriesLimit})
	}
	if err != nil {
		return fault.New(fault.Remote, "Module's archive cannot be unpacked", "%s: %w.", display(link), err).
			Then("Check the archive at its source, and the cache's free space. Or run `tofu get` in vms_config_dir.")
	}
	return nil
}
