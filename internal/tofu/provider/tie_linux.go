package provider

import (
	"os/exec"
	"syscall"
)

// startTied starts cmd so that it dies with this process, however that ends. In
// a group of its own, it is out of reach of a Ctrl-C meant for us. The caller
// keeps to its thread until cmd has ended, and then calls untie.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return func() {}, cmd.Start()
}
