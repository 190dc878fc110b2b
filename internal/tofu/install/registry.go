package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/apparentlymart/go-versions/versions"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// registry is a provider's own host, which speaks the registry protocol.
type registry struct {
	*settings
	host string
}

// release is what a registry says of one package.
type release struct {
	Protocols    []string
	Filename     string
	Shasum       string
	DownloadURL  string `json:"download_url"`
	SumsURL      string `json:"shasums_url"`
	SignatureURL string `json:"shasums_signature_url"`
	SigningKeys  struct {
		Keys []struct {
			Armor string `json:"ascii_armor"`
		} `json:"gpg_public_keys"`
	} `json:"signing_keys"`
}

func (r registry) String() string { return r.host }

// ask reads a document about p, and returns where it was found.
func (r registry) ask(ctx context.Context, p addr.Provider, path string, into any) (*url.URL, error) {
	base, err := r.service(ctx, r.host, "providers.v1")
	if errors.Is(err, errNotOffered) {
		return nil, fault.New(fault.Configuration, "Host is not a provider registry",
			"%s offers no providers.", r.host).
			Then("Check the source of %s, or take it from a mirror.", p.Short())
	} else if err != nil {
		return nil, err
	}
	return r.web.jsonAs(ctx, r.host, base.JoinPath(p.Namespace, p.Type, path), into)
}

func (r registry) versions(ctx context.Context, p addr.Provider) (versions.List, error) {
	var list struct{ Versions []struct{ Version string } }
	if _, err := r.ask(ctx, p, "versions", &list); err != nil && !errors.Is(err, errNotOffered) {
		return nil, err
	}
	var names []string
	for _, v := range list.Versions {
		names = append(names, v.Version)
	}
	return parseVersions(names), nil
}

func (r registry) offer(ctx context.Context, w wanted) (*offer, error) {
	var rel release
	at, err := r.ask(ctx, w.provider, w.version.String()+"/download/"+runtime.GOOS+"/"+runtime.GOARCH, &rel)
	if err != nil {
		return nil, err
	}
	if len(rel.Protocols) > 0 && !slices.ContainsFunc(rel.Protocols, supportedProtocol) {
		return nil, fault.New(fault.Configuration, "Provider speaks another protocol",
			"%s speaks protocol %s, and only 5 and 6 are supported.", w, strings.Join(rel.Protocols, ", ")).
			Then("Choose another version.")
	}
	link, err := resolveLink(at, rel.DownloadURL)
	if err != nil {
		return nil, err
	}
	// A hash in the lock file is the stronger check, since the keys come from the same server.
	if !w.lock.hasHashes() {
		if err := r.authenticate(ctx, w, at, rel); err != nil {
			return nil, err
		}
	}
	return &offer{fetch: r.web.downloader(link), hashes: []string{"zh:" + strings.ToLower(rel.Shasum)}}, nil
}

func supportedProtocol(protocol string) bool {
	major, _, _ := strings.Cut(protocol, ".")
	return major == "5" || major == "6"
}

// authenticate checks that the provider's author signed the archive's checksum.
func (r registry) authenticate(ctx context.Context, w wanted, at *url.URL, rel release) error {
	if len(rel.SigningKeys.Keys) == 0 && r.host == addr.DefaultRegistry &&
		os.Getenv("OPENTOFU_ENFORCE_GPG_VALIDATION") != "true" {
		r.web.progress(fmt.Sprintf("%s has no signing key for %s, so its signature was not checked", r.host, w))
		return nil
	}
	var files [2][]byte
	for i, reference := range []string{rel.SumsURL, rel.SignatureURL} {
		link, err := resolveLink(at, reference)
		if err == nil {
			files[i], err = r.web.file(ctx, link)
		}
		if err != nil {
			return err
		}
	}
	err := rel.signed(files[0], files[1])
	if expired(err) && os.Getenv("OPENTOFU_ENFORCE_GPG_EXPIRATION") != "true" {
		r.web.progress(fmt.Sprintf("The key that signed %s has expired", w))
	} else if err != nil {
		return fault.New(fault.Remote, "Provider's signature is not valid",
			"%s from %s: %w. It was not installed.", w, r.host, err).
			Then("Tell the provider's authors, or commit a lock file with the hash of a package that you trust.")
	}
	return nil
}

// signed reports an expiry only if all else is right.
func (rel release) signed(sums, signature []byte) error {
	listed := false
	for line := range strings.Lines(string(sums)) {
		fields := strings.Fields(line)
		listed = listed || len(fields) == 2 && strings.EqualFold(fields[0], rel.Shasum) && fields[1] == rel.Filename
	}
	if !listed {
		return errors.New("the signed list of checksums does not have the archive's")
	}
	// Each key is tried by itself: in one ring, an expired key would answer for its renewal, which has the same ID.
	failure := pgperrors.ErrUnknownIssuer
	for _, key := range rel.SigningKeys.Keys {
		ring, _ := openpgp.ReadArmoredKeyRing(strings.NewReader(key.Armor)) // A key that cannot be read signs nothing.
		_, err := openpgp.CheckDetachedSignature(ring, bytes.NewReader(sums), bytes.NewReader(signature), nil)
		switch {
		case expired(err):
			failure = err
		case !errors.Is(err, pgperrors.ErrUnknownIssuer):
			return err
		}
	}
	return failure
}

func expired(err error) bool {
	return errors.Is(err, pgperrors.ErrKeyExpired) || errors.Is(err, pgperrors.ErrSignatureExpired)
}
