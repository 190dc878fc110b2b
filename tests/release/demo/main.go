// Command demo is `make demo`: it builds a release, and walks a new user's path against a simulated Proxmox.
// It runs in the project's top folder, with ansible-playbook on PATH and its other tools in .tools.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"fleet.vms/tests/release/newcomer"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(),
		os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	playbook, err := exec.LookPath("ansible-playbook")
	if err != nil {
		return fmt.Errorf("%w: run make demo", err)
	}
	tools, err := filepath.Abs(".tools")
	if err != nil {
		return err
	}
	dist, err := os.MkdirTemp("", "dist")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dist)) }()
	tarball, err := build(ctx, dist)
	if err != nil {
		return err
	}

	options := newcomer.Options{Tarball: tarball, Ansible: filepath.Dir(playbook), Tools: tools, Screen: os.Stdout}
	s, err := newcomer.Start(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	fmt.Println("# A simulated Proxmox listens at", s.Sim.Endpoint())
	for _, step := range []func() (string, error){s.Install, s.Init, s.FirstGuest, s.Plan, s.Import} {
		if _, err := step(); err != nil {
			return fmt.Errorf("%w\nThe guest's sshd logged:\n%s", err, s.SSHLog())
		}
	}
	return nil
}

// build returns a release tarball for this machine.
func build(ctx context.Context, dist string) (string, error) {
	fmt.Println("# Building the release. The first time, that takes a few minutes.")
	platform := runtime.GOOS + "-" + runtime.GOARCH
	out, err := exec.CommandContext(ctx, "make", "dist", "PLATFORMS="+platform, "DIST="+dist).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("make dist: %w\n%s", err, out)
	}
	tarballs, _ := filepath.Glob(filepath.Join(dist, "*.tar.gz"))
	if len(tarballs) != 1 {
		return "", fmt.Errorf("make dist wrote %d tarballs", len(tarballs))
	}
	return tarballs[0], nil
}
