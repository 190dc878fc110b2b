// Command proxmox is `make test-proxmox`. On a user's own cluster it applies the impact rows and two
// kills with the real fleet-vms, and compares each plan with what Proxmox's API then shows.
//
// The cluster holds people's data, so:
//
//  1. Nothing is written until the survey has shown that the range has no guest and no volume.
//  2. Every VM has a VMID of the range, and this run's mark.
//  3. A guest is stopped or destroyed only if it has that mark, and no destroy erases an unreferenced disk.
//  4. Each batch is removed before the next begins, also after a fault, a panic or a signal.
//
// It is a program rather than a test, so that `go test` never reaches a cluster, whatever the environment holds.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// check is one run.
type check struct {
	settings
	pve     *client
	product *product
	log     io.Writer
	mark    mark
	site    site
	trials  []*trial
	turn    int     // how many VMIDs of the range have been considered
	left    []error // what could not be removed

	removing sync.Mutex
}

func main() {
	var at paths
	flag.StringVar(&at.binary, "binary", "", "the fleet-vms to check")
	flag.StringVar(&at.mirror, "mirror", "", "a filesystem mirror with the provider")
	flag.StringVar(&at.providerModule, "provider-module", "", "the go.mod that names the provider's release")
	flag.Parse()
	// A second signal, or a reader that has gone, must not end the process before it has removed its VMs.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	s, err := readSettings(os.Getenv)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%v.\n", err)
		os.Exit(1)
	}
	c := &check{settings: s, pve: newClient(s), log: os.Stderr, mark: newMark()}
	if !c.run(ctx, at, os.Stdout) {
		os.Exit(1)
	}
}

// run reports whether every row that was tried agrees, and nothing is left.
func (c *check) run(ctx context.Context, at paths, out io.Writer) bool {
	began := time.Now()
	// Its name is short, since the provider's socket is below it.
	dir, err := os.MkdirTemp("", "fleet")
	if err == nil {
		defer os.RemoveAll(dir)
		err = c.prepare(ctx, at, dir)
	}
	if err != nil {
		c.say("The check did not start, and wrote nothing to Proxmox.\n%v", err)
		return false
	}
	c.say("The range is empty. The VMs are named %s*, and at most %d exist at a time.", c.mark.prefix, c.site.atOnce)
	defer context.AfterFunc(ctx, func() { c.say("Interrupted. Wait while the VMs are removed.") })()
	err = recovered(func() error { return c.tryAll(ctx) })
	fmt.Fprint(out, "\n"+c.table(time.Since(began), err))
	return err == nil && len(c.left) == 0 && c.count(differs) == 0
}

func (c *check) prepare(ctx context.Context, at paths, dir string) (err error) {
	if c.trials, err = chooseTrials(c.rows); err != nil {
		return err
	}
	if c.product, err = newProduct(ctx, c.settings, at, dir); err != nil {
		return err
	}
	if err := c.survey(ctx); err != nil {
		return err
	}
	skipUnfit(c.trials, c.site)
	if c.count(skipped) == len(c.trials) {
		return fmt.Errorf("ROWS: none of them can run here; %s %s. Give others", c.trials[0].Name, c.trials[0].skipped)
	}
	return nil
}

func (c *check) say(format string, args ...any) {
	fmt.Fprintln(c.log, c.mask(fmt.Sprintf(format, args...)))
}

// recovered turns a panic into an error. In any goroutine, one would end the process with its VMs still there.
func recovered(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}

// each calls f for some VMIDs, a few at a time, and returns its errors in their order.
func each(ids []int, f func(vmid int) error) []error {
	errs := make([]error, len(ids))
	var group errgroup.Group
	group.SetLimit(mostAtOnce)
	for i, id := range ids {
		group.Go(func() error {
			errs[i] = recovered(func() error { return f(id) })
			return nil
		})
	}
	_ = group.Wait()
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}
