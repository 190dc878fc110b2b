package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"fleet.vms/internal/fault"
)

// sshSession runs git-upload-pack on a server. go-git's own transport cannot be
// cancelled during the handshake, and takes its settings from package variables.
type sshSession struct {
	conn         net.Conn
	stopWatching func() bool
	in           io.Writer
	out          io.Reader
	errs         io.Reader
	asked        bool
}

func connectSSH(ctx context.Context, at location) (session, *packp.AdvRefs, error) {
	settings := readSSHSettings(at)
	s, advertised, err := startSSH(ctx, at, settings)
	notes := slices.Concat(settings.routeNotes, settings.loginNotes)
	if err == nil || len(notes) == 0 {
		return s, advertised, err
	}
	f := explain(ctx, at, err)
	f.Detail += " Some ssh settings were not applied. " + strings.Join(notes, " ")
	f.Next += " If the login needs those settings, clone the repository yourself and set vms_config_dir."
	return nil, nil, f
}

// warnOfRoute tells that at was reached, but perhaps not by the way that ssh would take.
func warnOfRoute(at location, warn func(*fault.Fault)) {
	if at.scheme != "ssh" || warn == nil {
		return
	}
	if s := readSSHSettings(at); len(s.routeNotes) > 0 {
		warn(fault.New(fault.Environment, "Some ssh settings were not applied",
			"%s was reached directly, at %s. %s", at, s.address(), strings.Join(s.routeNotes, " ")).
			Then("If it must not be, clone it yourself and set vms_config_dir."))
	}
}

func startSSH(ctx context.Context, at location, settings sshSettings) (session, *packp.AdvRefs, error) {
	conn, err := dial(ctx, "tcp", settings.address())
	if err != nil {
		return nil, nil, err
	}
	s := &sshSession{conn: conn, stopWatching: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	client, err := login(ctx, conn, settings)
	if err == nil {
		err = s.start(client, at.path)
	}
	advertised := packp.NewAdvRefs()
	if err == nil {
		err = s.readAdvertised(advertised)
	}
	if err != nil {
		_ = s.Close()
		return nil, nil, err
	}
	return s, advertised, nil
}

func (s *sshSession) start(client *ssh.Client, path string) error {
	command, err := client.NewSession()
	if err != nil {
		return err
	}
	var errs [3]error
	s.in, errs[0] = command.StdinPipe()
	s.out, errs[1] = command.StdoutPipe()
	s.errs, errs[2] = command.StderrPipe()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	return command.Start("git-upload-pack '" + strings.ReplaceAll(path, "'", `'\''`) + "'")
}

func (s *sshSession) readAdvertised(advertised *packp.AdvRefs) error {
	err := advertised.Decode(s.out)
	switch {
	case errors.Is(err, packp.ErrEmptyInput):
		words, _ := io.ReadAll(io.LimitReader(s.errs, 1024))
		return fmt.Errorf("the server hung up, saying %q", strings.Join(strings.Fields(string(words)), " "))
	case errors.Is(err, packp.ErrEmptyAdvRefs) || (err == nil && advertised.IsEmpty()):
		return transport.ErrEmptyRemoteRepository
	}
	transport.FilterUnsupportedCapabilities(advertised.Capabilities)
	return err
}

func (s *sshSession) UploadPack(_ context.Context, req *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	s.asked = true
	if err := req.UploadRequest.Encode(s.in); err != nil {
		return nil, err
	}
	if err := pktline.NewEncoder(s.in).EncodeString("done\n"); err != nil {
		return nil, err
	}
	reply := packp.NewUploadPackResponse(req)
	return reply, reply.Decode(io.NopCloser(s.out))
}

func (s *sshSession) Close() error {
	s.stopWatching()
	if s.in != nil && !s.asked {
		_, _ = s.in.Write(pktline.FlushPkt) // "nothing wanted", which spares the server's log an error
	}
	return s.conn.Close()
}

func login(ctx context.Context, conn net.Conn, settings sshSettings) (*ssh.Client, error) {
	hosts, err := knownhosts.NewDB(settings.knownHosts...)
	if err != nil {
		return nil, fault.New(fault.Environment, "Cannot read the known ssh hosts", "%w.", err).
			Then("Mend or remove that line.")
	}
	keys, notes := fileKeys(settings.identities)
	if settings.agent != "" {
		// An agent that is gone, as after a lost terminal, must not hide the keys on disk.
		if link, err := dial(ctx, "unix", settings.agent); err == nil {
			defer link.Close()
			held, _ := agent.NewClient(link).Signers()
			keys = settings.order(keys, held)
		}
	}
	c, channels, requests, err := ssh.NewClientConn(conn, settings.knownAs(), &ssh.ClientConfig{
		User:              settings.user,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(keys...)},
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(settings.knownAs()),
		HostKeyCallback: func(host string, remote net.Addr, key ssh.PublicKey) error {
			return settings.explainHostKey(key, hosts.HostKeyCallback()(host, remote, key))
		},
	})
	// The library has no typed error for this.
	text := fmt.Sprint(err)
	if strings.Contains(text, "unable to authenticate") || strings.Contains(text, "uthentication failures") {
		return nil, fault.New(fault.Environment, "Git server refused the ssh login",
			"%s accepts none of the %d keys found for the user %s.%s",
			settings.host, len(keys), settings.user, notes).
			Then("Load the right key with ssh-add, or name it as IdentityFile in ~/.ssh/config, " +
				"and give the server its public half.")
	}
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(c, channels, requests), nil
}

// fileKeys returns the keys that can be used, and sentences on those that cannot.
func fileKeys(files []string) (keys []ssh.Signer, notes string) {
	for _, file := range files {
		pem, err := os.ReadFile(file)
		if err != nil {
			notes += fmt.Sprintf(" %s cannot be read.", file)
			continue
		}
		key, err := ssh.ParsePrivateKey(pem)
		if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
			notes += fmt.Sprintf(" %s needs a passphrase, so it works only through an agent.", file)
		} else if err != nil {
			notes += fmt.Sprintf(" %s is not a private key.", file)
		} else {
			keys = append(keys, key)
		}
	}
	return keys, notes
}

func (s sshSettings) explainHostKey(key ssh.PublicKey, err error) error {
	switch {
	case err == nil:
		return nil
	case knownhosts.IsHostUnknown(err) && s.alias != "":
		return fault.New(fault.Environment, "Unknown ssh host key",
			"%s, the HostKeyAlias of %s, is not in known_hosts. It offers the %s key %s.",
			s.alias, s.address(), key.Type(), ssh.FingerprintSHA256(key)).
			Then("If that is the server's key, add it under that alias, or log in once with ssh.")
	case knownhosts.IsHostUnknown(err):
		return fault.New(fault.Environment, "Unknown ssh host key",
			"%s is not in known_hosts. It offers the %s key %s.", s.address(), key.Type(), ssh.FingerprintSHA256(key)).
			Then("If that is the server's key, add it: ssh-keyscan -p %s %s >> ~/.ssh/known_hosts", s.port, s.host)
	default:
		return fault.New(fault.Environment, "Wrong ssh host key",
			"%s offers the key %s, which known_hosts does not accept for it.", s.address(), ssh.FingerprintSHA256(key)).
			Then("Find out why it changed before you replace its line in known_hosts.")
	}
}
