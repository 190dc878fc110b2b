package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

const (
	powerTries  = 3
	outagePause = time.Second
	// containerShutdown is what the provider gives a container to shut down in a reboot.
	containerShutdown = 5 * time.Minute
	// stopMargin is for Proxmox to end a task whose own timeout has run out.
	stopMargin = time.Minute
)

// shutdownTimeout returns how long a guest may take to shut down. A container has no
// argument for that but timeout_delete, which the provider also takes for a stop.
func shutdownTimeout(g guest.Guest) time.Duration {
	if g.Container {
		return max(containerShutdown, time.Duration(g.Value.Get("timeout_delete").Int())*time.Second)
	}
	return limit(g, "timeout_shutdown_vm")
}

// start returns when the guest runs.
func (in *instance) start(ctx context.Context, g guest.Guest) error {
	err := in.power(ctx, g, "start", nil, limit(g, "timeout_start_vm"))
	if err == nil {
		return nil
	}
	f := fault.New(fault.Remote, "VM did not start", "%s is switched off: %w.", label(g), err).
		Then("Mend the cause and run again, which starts it.")
	if errors.Is(err, errHAGaveUp) {
		f.Next += fmt.Sprintf(" If HA keeps it in its error state, first run `ha-manager set %s --state disabled`.",
			g.Ref().HAID())
	}
	if api.IsRefusal(err) || errors.Is(err, errHAGaveUp) {
		return asSetback(f, false, fmt.Sprintf("Proxmox did not start %s on its new settings: %s.", label(g), err))
	}
	return f
}

// shutDown returns when the guest is off. One that does not heed the call in time is stopped.
func (in *instance) shutDown(ctx context.Context, g guest.Guest) error {
	in.say(g, "restarting")
	if err := in.powerOff(ctx, g); err != nil {
		return fault.New(fault.Remote, "VM did not shut down", "%s still needs a restart: %w.", label(g), err).
			Then("Mend the cause and run again, which restarts it.")
	}
	return nil
}

func (in *instance) powerOff(ctx context.Context, g guest.Guest) error {
	grace := shutdownTimeout(g)
	params := url.Values{"forceStop": {"1"}, "timeout": {strconv.Itoa(int(grace.Seconds()))}}
	return in.power(ctx, g, "shutdown", params, grace+stopMargin)
}

// mayBeOff tells of a guest that ran before a change which was cut short. It is nil for one that did not.
func mayBeOff(g guest.Guest, what, rerun string) error {
	if !g.Started {
		return nil
	}
	return fault.New(fault.Remote, "VM may be off", "%s may be switched off. %s, and did not end.", label(g), what).
		Then("Run again, which %s, or start it in Proxmox.", rerun)
}

// power starts or shuts down a guest. A call that failed may have worked, so it looks at the guest
// before it repeats one. A refusal is taken as final soon, but an outage is sat out.
func (in *instance) power(
	ctx context.Context, g guest.Guest, verb string, params url.Values, bound time.Duration,
) error {
	var status api.Status
	reached := func() (bool, error) {
		err := in.persist(ctx, g, func() (err error) {
			if status, err = in.pve.Status(ctx, g.Ref()); api.IsMissing(err) { // HA tries a start on other nodes
				g = in.follow(ctx, g)
				status, err = in.pve.Status(ctx, g.Ref())
			}
			return err
		})
		if err == nil && verb == "start" && !status.Running() && status.GivenUpByHA() {
			return false, in.whyHAFailed(ctx, g)
		}
		return err == nil && status.Running() == (verb == "start"), err
	}
	began := time.Now()
	for refusals := 0; ; {
		failure := in.task(ctx, g, http.MethodPost, "/status/"+verb, params, bound-time.Since(began))
		if failure == nil { // for a guest under HA, the task only files a request
			err := in.await(ctx, g, "its "+verb, bound-time.Since(began), reached)
			if verb == "start" && errors.Is(err, api.ErrTimeout) && status.HA.Managed == 1 {
				return in.whyHAFailed(ctx, g)
			}
			return err
		}
		pause := outagePause
		if !api.IsUnreachable(failure) {
			refusals++
			pause = time.Duration(refusals) * firstRetry
		}
		if err := errors.Join(sleep(ctx, pause), in.awaitTasks(ctx, g, began)); err != nil {
			return errors.Join(failure, err)
		}
		done, err := reached()
		if done {
			return nil
		}
		if errors.Is(err, errHAGaveUp) && !api.IsDenied(failure) {
			return err
		}
		took := time.Since(began)
		tooLong := took >= bound || api.IsUnreachable(failure) && took >= longestOutage
		if err != nil || refusals == powerTries || api.IsDenied(failure) || tooLong {
			return failure
		}
	}
}

// task makes one write to a guest, and waits for the task that it starts, if any.
func (in *instance) task(
	ctx context.Context, g guest.Guest, method, path string, params url.Values, bound time.Duration,
) error {
	var task api.Task
	if err := in.pve.Call(ctx, method, g.Ref().Path()+path, params, &task); err != nil {
		return err
	}
	return in.awaitTask(ctx, g, task, path[1:], bound)
}

func (in *instance) awaitTask(
	ctx context.Context, g guest.Guest, task api.Task, name string, bound time.Duration,
) error {
	slow := time.AfterFunc(patience, func() {
		in.say(g, "waiting for Proxmox's task %s (at most %s)", name, bound.Round(time.Second))
	})
	defer slow.Stop()
	return in.pve.Wait(ctx, task, bound)
}
