package provider

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"fleet.vms/internal/fault"
)

const (
	startLimit = time.Minute     // for a process to announce its socket
	exitGrace  = 3 * time.Second // for a process to be reaped once its connection has broken
)

// process is one running plugin. One goroutine owns it from start to clean-up.
type process struct {
	name string
	kill context.CancelFunc

	ready  chan struct{} // closed once client or err is set
	client wire.ProviderClient
	err    error

	exited chan struct{} // closed once exit is set
	exit   string
	stderr stderrTail
	gone   chan struct{} // closed once nothing of the process is left

	described bool // it was asked for its schema
}

func startProcess(path, dir string, env []string) *process {
	life, kill := context.WithCancel(context.Background())
	p := &process{
		name: filepath.Base(path), kill: kill,
		ready: make(chan struct{}), exited: make(chan struct{}), gone: make(chan struct{}),
	}
	go func() {
		// Linux ties a child's life to the thread that started it, so that thread must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.gone)
		if err := p.run(life, path, dir, env); err != nil {
			p.err = fault.New(fault.Environment, "Provider did not start", "%s: %w.%s", path, err, p.stderr.quote()).
				Then(
					"Check that it is a provider for %s_%s, on a file system that lets programs run.", runtime.GOOS,
					runtime.GOARCH)
			close(p.ready)
		}
	}()
	return p
}

// run returns when the process has ended. It returns an error only if the process never became ready.
func (p *process) run(life context.Context, path, dir string, env []string) error {
	tempDir, err := newTempDir()
	if err != nil {
		return err
	}
	defer tempDir.remove()
	id, err := clientIdentity()
	if err != nil {
		return err
	}
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	cmd := exec.CommandContext(life, path)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &p.stderr, time.Second
	cmd.Env = append(childEnvironment(env, p.name), handshakeEnvironment(id, tempDir.path)...)
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	untie, err := startTied(cmd)
	if err != nil {
		return err
	}
	defer untie()

	var helpers sync.WaitGroup
	defer helpers.Wait()
	conn, err := p.connect(stdout, id)
	if err != nil {
		p.kill()
		_ = cmd.Wait() // The handshake's error says more.
		return fmt.Errorf("%w (%s)", err, cmd.ProcessState)
	}
	defer conn.Close()
	helpers.Go(func() { _, _ = io.Copy(io.Discard, stdout) })
	helpers.Go(func() { conn.discardOutput(life) })
	p.client = wire.NewProviderClient(conn)
	close(p.ready)

	_ = cmd.Wait() // How it ended is in ProcessState.
	p.exit = cmd.ProcessState.String()
	close(p.exited)
	return nil
}

func (p *process) connect(stdout io.Reader, id *identity) (*connection, error) {
	late := time.AfterFunc(startLimit, p.kill)
	line, err := bufio.NewReader(stdout).ReadSlice('\n')
	switch {
	case !late.Stop():
		return nil, fmt.Errorf("it did not answer within %s", startLimit)
	case errors.Is(err, io.EOF) && len(line) == 0:
		return nil, errors.New("it ended without a handshake")
	}
	return dial(string(line), id)
}

// await returns once the process can be called.
func (p *process) await(ctx context.Context) error {
	select {
	case <-p.ready:
		return p.err
	case <-ctx.Done():
		return interrupted(ctx)
	}
}

// describe asks for the schema, which some providers need before any other call.
func (p *process) describe(ctx context.Context) (*wire.GetProviderSchema_Response, error) {
	reply, err := p.client.GetProviderSchema(ctx, &wire.GetProviderSchema_Request{})
	if _, err := p.replyFaults(ctx, reply, err, always(fault.Remote)); err != nil {
		return nil, err
	}
	p.described = true
	return reply, nil
}

// explain returns the fault behind a call that got no reply.
func (p *process) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	if code := status.Code(err); code == codes.Unavailable || code == codes.Canceled {
		select {
		case <-p.exited:
			f := fault.New(fault.Remote, "Provider crashed", "%s ended in the middle of its work (%s).%s", p.name,
				p.exit, p.stderr.quote())
			f.Cause = ErrCrashed
			return f.
				Then(
					"What was finished is kept. Run again; if it crashes again, report this to the provider's authors.")
		case <-time.After(exitGrace):
		}
	}
	return fault.New(fault.Remote, "Provider call failed", "%s: %s", p.name, status.Convert(err).Message())
}

// interrupted is the error of a wait that ctx ended. It wraps ctx's error and cause.
func interrupted(ctx context.Context) error {
	if abandoned, ok := errors.AsType[Abandoned](context.Cause(ctx)); ok {
		return abandoned.Why
	}
	f := fault.New(fault.Remote, "Provider call was interrupted",
		"The provider had not answered yet: %v.", context.Cause(ctx))
	f.Cause = errors.Join(ctx.Err(), context.Cause(ctx))
	return f
}
