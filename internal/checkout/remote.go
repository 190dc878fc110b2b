package checkout

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/memory"

	"fleet.vms/internal/fault"
)

const (
	connectTimeout = 15 * time.Second
	silenceTimeout = 60 * time.Second
)

// Azure DevOps refuses a client that does not ask for multi_ack. go-git hides that offer because it cannot negotiate
// under it, but we name no commit that we have, so there is nothing to negotiate. This variable is its only switch.
func init() { transport.UnsupportedCapabilities = []capability.Capability{capability.ThinPack} }

// session is one exchange with a server: it has listed its refs, and can send one pack.
type session interface {
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	Close() error
}

// remote is a repository behind https or ssh.
type remote struct {
	at         location
	session    session
	advertised *packp.AdvRefs
}

func openRemote(ctx context.Context, at location) (repository, error) {
	r := &remote{at: at}
	if err := r.connect(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *remote) connect(ctx context.Context) error {
	dial := connectSSH
	if r.at.web() {
		dial = connectHTTP
	}
	s, advertised, err := dial(ctx, r.at)
	if err != nil {
		return explain(ctx, r.at, err)
	}
	r.session, r.advertised = s, advertised
	return nil
}

func (r *remote) close() { _ = r.session.Close() }

func (r *remote) refs() refs {
	known := maps.Clone(r.advertised.References)
	maps.Copy(known, r.advertised.Peeled)
	if r.advertised.Head != nil {
		known["HEAD"] = *r.advertised.Head
	}
	return known
}

// objects fetches the one commit if the server allows that, and else the history of all branches and tags.
func (r *remote) objects(ctx context.Context, id string) (storer.EncodedObjectStorer, error) {
	var tips []plumbing.Hash
	for name, hash := range r.refs() {
		if name != "HEAD" {
			// A server accepts a request for a tag, but not always for the commit behind it.
			tip := r.advertised.References[name]
			if hash.String() == id {
				return r.fetch(ctx, true, tip)
			}
			if ref := plumbing.ReferenceName(name); ref.IsBranch() || ref.IsTag() {
				tips = append(tips, tip)
			}
		}
	}
	if plumbing.IsHash(id) && r.advertised.Capabilities.Supports(capability.AllowReachableSHA1InWant) {
		if store, err := r.fetch(ctx, true, plumbing.NewHash(id)); err == nil {
			return store, nil
		}
		r.close()
		if err := r.connect(ctx); err != nil {
			return nil, err
		}
	}
	if r.advertised.Head != nil {
		tips = append(tips, *r.advertised.Head)
	}
	plumbing.HashesSort(tips)
	return r.fetch(ctx, false, slices.Compact(tips)...)
}

func (r *remote) fetch(ctx context.Context, shallow bool, wants ...plumbing.Hash) (storer.EncodedObjectStorer, error) {
	offered := r.advertised.Capabilities
	req := packp.NewUploadPackRequestFromCapabilities(offered)
	req.Wants = wants
	if shallow && offered.Supports(capability.Shallow) {
		req.Depth = packp.DepthCommits(1)
		_ = req.Capabilities.Set(capability.Shallow) // fails only for a capability that takes arguments
	}
	reply, err := r.session.UploadPack(ctx, req)
	if err != nil {
		return nil, explain(ctx, r.at, err)
	}
	defer reply.Close()
	var pack io.Reader = reply
	if req.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, reply)
	} else if req.Capabilities.Supports(capability.Sideband) {
		pack = sideband.NewDemuxer(sideband.Sideband, reply)
	}
	store := &boundedStore{Storage: memory.NewStorage(), at: r.at}
	limited := &io.LimitedReader{R: pack, N: maxBytes}
	if err := packfile.UpdateObjectStorage(store, limited); err != nil {
		if limited.N == 0 {
			return nil, tooLarge(r.at)
		}
		return nil, explain(ctx, r.at, err)
	}
	return store, nil
}

// boundedStore holds unpacked objects, which may be far larger than their pack.
type boundedStore struct {
	*memory.Storage
	at   location
	size int64
}

func (s *boundedStore) SetEncodedObject(o plumbing.EncodedObject) (plumbing.Hash, error) {
	s.size += o.Size()
	if s.size > maxBytes {
		return plumbing.ZeroHash, tooLarge(s.at)
	}
	return s.Storage.SetEncodedObject(o)
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return idleTimeoutConn{conn}, nil
}

// idleTimeoutConn gives up on a silent server, but sets no limit on a transfer that makes progress.
type idleTimeoutConn struct{ net.Conn }

func (c idleTimeoutConn) Read(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(silenceTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// explain turns a transport's error into a fault. It never quotes the body of
// an HTTP reply, which may be a whole page, or echo a credential.
func explain(ctx context.Context, at location, err error) *fault.Fault {
	if f, ok := errors.AsType[*fault.Fault](err); ok {
		return f
	}
	if ctx.Err() != nil {
		return fault.New(fault.Request, "Run was stopped", "Fetching %s ended early: %w.", at, ctx.Err())
	}
	if e, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = e.Err
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.New(fault.Environment, "Git server's certificate is not trusted", "%s: %w.", at, e.Err).
			Then("If it comes from your own CA, set GIT_SSL_CAINFO to that CA's PEM file.")
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return fault.New(fault.Remote, "Cannot reach the git server", "%s: %w.", at, e.Err).
			Then("Check the URL's host and port, and that the server is up.")
	}
	switch {
	case errors.Is(err, io.EOF): // The same hang-up is a reset if the server had bytes of ours unread.
		return fault.New(fault.Remote, "Cannot reach the git server", "%s: it hung up.", at).
			Then("Check the URL's host and port, and that the server is up.")
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return fault.New(fault.Request, "No such git repository",
			"The server has no %s, or hides it from this user.", at).
			Then("Check the URL's path, and that your token or key may read it.")
	case errors.Is(err, transport.ErrEmptyRemoteRepository):
		return fault.New(fault.Request, "Empty git repository", "%s has no commits.", at).
			Then("Push the configuration to it.")
	case at.web():
		err = explainHTTP(at, err)
		if f, ok := errors.AsType[*fault.Fault](err); ok {
			return f
		}
	}
	return fault.New(fault.Remote, "Cannot fetch the git repository", "%s: %.200s.", at, err).
		Then("Check that git can clone this URL, then run again.")
}
