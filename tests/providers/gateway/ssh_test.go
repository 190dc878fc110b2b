package gateway

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/gliderlabs/ssh"
	"github.com/pkg/sftp"

	"fleet.vms/internal/pvesim"
)

const snippet = `
resource "proxmox_virtual_environment_file" "user_data" {
  node_name    = "pve1"
  datastore_id = "local"
  content_type = "snippets"
  source_raw {
    file_name = "user.yaml"
    data      = "#cloud-config\n"
  }
}
`

// node is the ssh server of pve1. It runs no command: it knows the one with which the provider writes a snippet.
type node struct {
	sim      *pvesim.Server
	snippets string // a folder
}

var teeCommand = regexp.MustCompile(`tee /var/lib/vz/snippets/([\w.]+)'$`)

func (n node) session(s ssh.Session) {
	found := teeCommand.FindStringSubmatch(s.RawCommand())
	if found == nil {
		return // With no answer to its question about sudo, the provider does without.
	}
	text, err := io.ReadAll(s)
	if err != nil || os.WriteFile(filepath.Join(n.snippets, found[1]), text, 0o600) != nil {
		_ = s.Exit(1)
		return
	}
	n.sim.AddFile("local:snippets/"+found[1], "pve1")
}

// Fileread and Filelist let the provider check by SFTP what it wrote.
func (n node) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	return os.Open(filepath.Join(n.snippets, filepath.Base(r.Filepath)))
}

func (n node) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	info, err := os.Stat(filepath.Join(n.snippets, filepath.Base(r.Filepath)))
	return oneFile{info}, err
}

type oneFile struct{ os.FileInfo }

func (f oneFile) ListAt(into []os.FileInfo, _ int64) (int, error) {
	into[0] = f.FileInfo
	return 1, io.EOF
}

// serve takes the login of the API's user, which the provider falls back on, and returns the port.
func (n node) serve(t *testing.T) int {
	t.Helper()
	server := &ssh.Server{
		Handler:         n.session,
		PasswordHandler: func(ctx ssh.Context, given string) bool { return ctx.User()+"@pam" == user && given == password },
		SubsystemHandlers: map[string]ssh.SubsystemHandler{"sftp": func(s ssh.Session) {
			_ = sftp.NewRequestServer(s, sftp.Handlers{FileGet: n, FileList: n}).Serve()
		}},
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().(*net.TCPAddr).Port
}

func TestTheProviderWritesASnippetByItsOwnSSH(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "")
	addUser(f)
	f.Sim.AddStore(pvesim.Store{Name: "local", Type: "dir", Content: []string{"iso", "snippets"}})
	pve1 := node{f.Sim, t.TempDir()}
	configure(f, byPassword+fmt.Sprintf(`
  ssh {
    node {
      name    = "pve1"
      address = "127.0.0.1"
      port    = %d
    }
  }`, pve1.serve(t)), snippet)

	f.Apply("--all").OK()
	text, err := os.ReadFile(filepath.Join(pve1.snippets, "user.yaml"))
	if err != nil || string(text) != "#cloud-config\n" {
		t.Errorf("the node has %q (%v)", text, err)
	}
	f.TofuPlansNoChange()
}
