// Package newcomer walks a new user's path in a shell: from a release tarball and an empty folder to
// a host that Ansible logs in to. `make demo` shows it, and a test in tests/release checks it.
//
// Only Proxmox is simulated. The shell has a home of its own and nothing of the caller's
// environment, so it can reach no real fleet and no real ~/.ssh.
package newcomer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"fleet.vms/internal/pvesim"
)

// Options say what the user starts from.
type Options struct {
	Tarball string
	Ansible string    // the folder that holds ansible-playbook
	Tools   string    // .tools, with mirror and openssh
	Screen  io.Writer // gets each command and what it prints
}

// Session is the user's machine and their cluster.
type Session struct {
	Sim     *pvesim.Server
	Home    string
	Project string // empty at first

	options  Options
	dir      string
	system   *system
	terminal *terminal
	stop     context.CancelFunc
	served   chan error
}

// Start sets a session up. The caller must Close it.
func Start(ctx context.Context, options Options) (*Session, error) {
	dir, err := os.MkdirTemp("", "a demo") // Users' paths have spaces too.
	if err != nil {
		return nil, err
	}
	s := &Session{options: options, dir: dir, Home: filepath.Join(dir, "home"), Project: filepath.Join(dir, "lab")}
	ctx, s.stop = context.WithCancel(ctx)
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Session) start(ctx context.Context) (err error) {
	openssh := filepath.Join(s.options.Tools, "openssh")
	s.system, err = newSystem(ctx, filepath.Join(s.dir, guestName), openssh)
	if err != nil {
		return err
	}
	s.Sim, err = pvesim.New(pvesim.Options{Layout: layout()})
	if err != nil {
		return err
	}
	s.Sim.SetAgent(guestName, pvesim.Agent{Lease: s.system.address.Addr()})
	s.served = make(chan error, 1)
	go func() {
		s.served <- s.system.serve(ctx, s.Sim, guestName)
		s.stop() // With no sshd, a run would wait for minutes.
	}()
	if err := s.furnish(ctx, openssh); err != nil {
		return err
	}
	s.terminal, err = openTerminal(ctx, s.Project, s.environment(), s.options.Screen)
	return err
}

// layout is a small cluster with one store for disks and one bridge, so that init needs no flag for them.
func layout() *pvesim.Layout {
	node := pvesim.NodeLayout{CPUs: 8, MemoryMB: 32768, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}}
	return &pvesim.Layout{
		Nodes: map[string]pvesim.NodeLayout{"pve1": node, "pve2": node},
		Stores: map[string]pvesim.StoreLayout{
			"local":     {Type: "dir", Content: []string{"iso", "import"}},
			"local-lvm": {Type: "lvmthin", Content: []string{"images", "rootdir"}},
		},
		Files: map[string]int64{image: 3 << 30},
	}
}

// furnish gives the user a key, the tarball, an ssh and the provider.
func (s *Session) furnish(ctx context.Context, openssh string) error {
	key := filepath.Join(s.Home, ".ssh", "id_ed25519")
	// ssh finds ~/.ssh by the uid and not by HOME. And a shared connection would outlive the session.
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %q -F \"$HOME/.ssh/config\" -o ControlMaster=no \"$@\"\n",
		filepath.Join(openssh, "bin", "ssh"))
	config := fmt.Sprintf("IdentityFile %q\nUserKnownHostsFile %q\nGlobalKnownHostsFile none\nBatchMode yes\n",
		key, filepath.Join(s.Home, ".ssh", "known_hosts"))
	mirror := fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n",
		filepath.Join(s.options.Tools, "mirror"))
	return errors.Join(
		makeKey(ctx, openssh, key),
		writeFiles(s.Home, map[string]string{"bin/ssh": wrapper, ".ssh/config": config, ".tofurc": mirror}),
		os.Chmod(filepath.Join(s.Home, "bin", "ssh"), 0o700),
		os.Symlink(s.options.Tarball, filepath.Join(s.Home, filepath.Base(s.options.Tarball))),
		os.Mkdir(filepath.Join(s.dir, "tmp"), 0o700),
		os.Mkdir(s.Project, 0o700),
	)
}

func (s *Session) environment() []string {
	return []string{
		"PATH=" + strings.Join([]string{filepath.Join(s.Home, "bin"), s.options.Ansible, "/usr/bin", "/bin"}, ":"),
		"HOME=" + s.Home,
		"TMPDIR=" + filepath.Join(s.dir, "tmp"),
		"LC_ALL=C.UTF-8",
		"PYTHONUNBUFFERED=1",
		"PROXMOX_VE_API_TOKEN=" + s.Sim.Token(),
	}
}

func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Run types a command, and returns what it printed. Any status but 0 is an error.
func (s *Session) Run(command string) (string, error) { return s.terminal.run(command) }

// SSHLog returns what the guest's sshd has logged.
func (s *Session) SSHLog() string { return s.system.log() }

// Close ends every process and removes every file. Its error tells if sshd ended before.
func (s *Session) Close() (err error) {
	s.stop()
	if s.terminal != nil {
		s.terminal.close()
	}
	if s.served != nil {
		err = <-s.served
		s.Sim.Close()
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}
