package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/stateops"
	"fleet.vms/tests/kit/testkit"
)

// barStart is the length of a start for which the bars are set.
const barStart = 20 * time.Second

var (
	crowds    = flag.String("runs", "1,8,32", "how many runs go on together, the fewest first")
	startTime = flag.Duration("start", barStart, "how long the start of a VM takes in those runs")
)

// crowdBars gives the most that so many runs may take, in times of one run.
var crowdBars = map[int]float64{8: 1.5, 32: 3}

// BenchmarkTogether times runs for different hosts of one state, which begin at once and each create one VM.
//
//	make bench BENCH_ARGS='-bench Together'
func BenchmarkTogether(b *testing.B) {
	b.Run("file", func(b *testing.B) { together(b, "") })
	b.Run("postgres", func(b *testing.B) { together(b, testkit.Postgres(b)) })
}

func together(b *testing.B, database string) {
	f := testkit.NewFleet(b, testkit.FleetOptions{
		Database: database, Sim: pvesim.Options{Latency: latency, StartTime: *startTime},
	})
	f.Env["TF_ENCRYPTION"] = encryption
	f.AddVM("first", testkit.Values{"started": false})
	f.Apply("first").OK() // Makes the state, and fills the caches that any second run finds.

	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintln(w, "\nRuns\tUntil the last ends, s\tCPU s a run\tTimes one run\tAt most\t")
	var one time.Duration
	for _, count := range numbers(b, *crowds) {
		s := applyAtOnce(b, f, addVMs(f, count))
		checkStored(b, f)
		if count == 1 {
			one = s.wall
		}
		fmt.Fprintf(w, "%d\t%.1f\t%.2f\t%s\n", count, s.wall.Seconds(), s.cpu.Seconds()/float64(count),
			judgeCrowd(b, count, s.wall, one))
	}
}

// judgeCrowd returns the last cells of a row, and fails the benchmark if that misses its bar.
func judgeCrowd(b *testing.B, count int, wall, one time.Duration) string {
	if one == 0 {
		return "\t\t"
	}
	times := wall.Seconds() / one.Seconds()
	most, hasBar := crowdBars[count]
	if !hasBar || *startTime != barStart {
		return fmt.Sprintf("%.2f\t\t", times)
	}
	verdict := "met"
	if times > most {
		verdict = "MISSED"
		b.Errorf("%d runs took %.2f times one, want at most %g", count, times, most)
	}
	return fmt.Sprintf("%.2f\t%g\t%s", times, most, verdict)
}

func addVMs(f *testkit.Fleet, count int) (names []string) {
	for range count {
		n := len(f.VMs)
		name := fmt.Sprintf("vm%04d", n)
		f.AddVM(name, testkit.Values{"node_name": f.Sim.Nodes()[n%len(f.Sim.Nodes())]})
		names = append(names, name)
	}
	f.Save()
	return names
}

// applyAtOnce starts a run for each name, and returns the time until the last has ended, with the CPU time of all.
func applyAtOnce(b *testing.B, f *testkit.Fleet, names []string) (all sample) {
	var commands []*exec.Cmd
	for _, name := range names {
		cmd := exec.CommandContext(b.Context(), testkit.Binary(b), "apply", name)
		cmd.Dir, cmd.Env = f.Dir, f.Environ()
		commands = append(commands, cmd)
	}
	began := time.Now()
	var runs sync.WaitGroup
	for _, cmd := range commands {
		runs.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				b.Errorf("%v: %v\n%s", cmd, err, out)
			}
		})
	}
	runs.Wait()
	all.wall = time.Since(began)
	for _, cmd := range commands {
		if ended := cmd.ProcessState; ended != nil {
			all.cpu += ended.UserTime() + ended.SystemTime()
		}
	}
	return all
}

// checkStored ends the benchmark unless each VM exists once, and is in the state under its VMID and as configured.
func checkStored(b *testing.B, f *testkit.Fleet) {
	var listed stateops.Result
	if err := json.Unmarshal([]byte(f.CLI("list", "--json").OK().Stdout), &listed); err != nil {
		b.Fatal(err)
	}
	stored := map[string]string{}
	for _, r := range listed.Resources {
		stored[r.VM] = fmt.Sprint(r.VMID)
	}
	for name := range f.VMs {
		if made := f.Sim.Named(name); len(made) != 1 || stored[name] != fmt.Sprint(made[0].VMID) {
			b.Fatalf("%s: the state has VMID %q, and Proxmox has %v", name, stored[name], made)
		}
	}
	f.Plan("--all").Unchanged()
}
