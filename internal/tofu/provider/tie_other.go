//go:build !linux

package provider

import (
	"os/exec"
	"syscall"
)

// startTied starts cmd so that it dies with this process, however that ends.
// Only Linux does that by itself. Here a shell leads cmd's process group, and
// kills that group when a pipe that only we hold open is closed.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	watcher := exec.Command("/bin/sh", "-c", "read -r line; kill -s KILL 0")
	watcher.Env = []string{}
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := watcher.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watcher.Start(); err != nil {
		return nil, err
	}
	untie = func() {
		_ = pipe.Close()
		_ = watcher.Wait() // It kills itself.
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: watcher.Process.Pid}
	cmd.Cancel = pipe.Close
	if err := cmd.Start(); err != nil {
		untie()
		return nil, err
	}
	return untie, nil
}
