package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

const (
	powerTries = 3
	// deafShutdown is how long a guest without an agent gets to heed the power button.
	deafShutdown = time.Minute
)

// start returns when the guest runs.
func (in *instance) start(ctx context.Context, g guest.Guest) error {
	if err := in.power(ctx, g, "start", nil, limit(g, "timeout_start_vm")); err != nil {
		return fault.New(fault.Remote, "VM did not start", "%s is switched off: %w.", label(g), err).
			Then("Mend the cause and run again, which starts it.")
	}
	return nil
}

// restart shuts a guest down and starts it, which brings in all that is pending.
func (in *instance) restart(ctx context.Context, g guest.Guest) error {
	grace := deafShutdown
	if mayHaveAgent(g) {
		grace = limit(g, "timeout_shutdown_vm")
	}
	in.say(g, "restarting")
	params := url.Values{"forceStop": {"1"}, "timeout": {strconv.Itoa(int(grace.Seconds()))}}
	if err := in.power(ctx, g, "shutdown", params, grace+time.Minute); err != nil {
		f := fault.New(fault.Remote, "VM did not shut down", "%s still needs a restart: %w.", label(g), err).
			Then("Mend the cause and run again, which restarts it.")
		if api.IsDenied(err) {
			return stillUp{f}
		}
		return f
	}
	return in.start(ctx, g)
}

// power starts or shuts down a guest. A call that failed may have worked, so
// it looks at the guest before it repeats one.
func (in *instance) power(ctx context.Context, g guest.Guest, verb string, params url.Values, bound time.Duration) error {
	reached := func() (bool, error) {
		status, err := in.pve.Status(ctx, g.Ref())
		return err == nil && status.Running() == (verb == "start"), err
	}
	began := time.Now()
	for try := 1; ; try++ {
		failure := in.task(ctx, g, http.MethodPost, "/status/"+verb, params, bound-time.Since(began))
		if failure == nil { // for a guest under HA, the task only files a request
			return in.await(ctx, g, "its "+verb, bound-time.Since(began), reached)
		}
		if err := sleep(ctx, time.Duration(try)*firstRetry); err != nil {
			return errors.Join(failure, err)
		}
		done, err := reached()
		if done {
			return nil
		}
		if err != nil || try == powerTries || api.IsDenied(failure) || time.Since(began) >= bound {
			return failure
		}
	}
}

// task makes one write to a guest, and waits for the task that it starts, if any.
func (in *instance) task(ctx context.Context, g guest.Guest, method, path string, params url.Values, bound time.Duration) error {
	var task api.Task
	if err := in.pve.Call(ctx, method, g.Ref().Path()+path, params, &task); err != nil {
		return err
	}
	slow := time.AfterFunc(patience, func() { in.say(g, "waiting for Proxmox's task %s (at most %s)", path[1:], bound.Round(time.Second)) })
	defer slow.Stop()
	return in.pve.Wait(ctx, task, bound)
}
