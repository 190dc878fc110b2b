// Package bench times the product and its peers in turn. docs/speed.md has the method and the figures.
// BenchmarkInProcess makes the same runs for a profiler.
package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

var (
	sizes   = flag.String("sizes", "10,200", "the fleets' sizes, the smallest first")
	rounds  = flag.Int("rounds", 7, "how often each run with nothing to do is timed")
	creates = flag.Int("creates", 1, "how often each whole fleet is created")
	peers   = flag.Int("peers", 200, "the largest fleet on which tofu is timed")
	core    = flag.String("core", "2.20", "the version of ansible-core; only 2.20 has community.general")
)

// shortTurns is how often a round times the plays for one host.
const shortTurns = 5

// The runs that are timed.
const (
	emptyOne   = "empty play, 1 host"
	roleOne    = "role, 1 host"
	flatOne    = "role, 1 host, flat blocks"
	moduleOne  = "community.general.terraform, 1 host"
	roleAll    = "role, all hosts"
	oursOne    = "fleet-vms plan, 1 VM"
	tofuOne    = "tofu plan, 1 VM"
	oursAll    = "fleet-vms plan, all"
	tofuAll    = "tofu plan, all"
	oursCreate = "fleet-vms apply, create all"
	tofuCreate = "tofu apply, create all"
)

type row struct {
	size int
	name string
}

type results struct {
	order   []row
	samples map[row][]sample
}

func (r *results) add(size int, name string, s sample) {
	key := row{size, name}
	if r.samples[key] == nil {
		r.order = append(r.order, key)
	}
	r.samples[key] = append(r.samples[key], s)
}

// numbers reads a flag that lists numbers.
func numbers(b *testing.B, list string) (all []int) {
	for text := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(text)
		if err != nil {
			b.Fatal(err)
		}
		all = append(all, size)
	}
	return all
}

func BenchmarkFleet(b *testing.B) {
	r := &results{samples: map[row][]sample{}}
	var fleets []*setting
	for _, size := range numbers(b, *sizes) {
		fleets = append(fleets, r.create(b, size))
	}
	flat := newFlatSetting(b, large)
	flat.ours(fmt.Sprintf("%d create", large), append([]string{"apply"}, flat.names...)...)
	for _, s := range append(fleets, flat) {
		s.play("role.yml", "--limit", s.names[0]) // Fills the caches that any second run finds.
	}
	for range *rounds {
		// These are short, and so most at the mercy of the machine's speed. They get more turns, close together.
		for range shortTurns {
			for _, s := range fleets {
				r.add(len(s.names), emptyOne, s.play("empty.yml", "--limit", s.names[0]))
				r.add(len(s.names), roleOne, s.play("role.yml", "--limit", s.names[0]))
			}
			r.add(large, flatOne, flat.play("role.yml", "--limit", flat.names[0]))
		}
		for _, s := range fleets {
			r.idle(s)
		}
	}
	r.print(len(fleets[0].names))
	r.printBars()
}

// create times the making of a whole fleet, and returns one that exists.
func (r *results) create(b *testing.B, size int) (s *setting) {
	for range max(*creates, 1) {
		if size <= *peers && *creates > 0 {
			r.add(size, tofuCreate, newSetting(b, size).tofu(fmt.Sprintf("%d added", size), "apply", "-auto-approve"))
		}
		s = newSetting(b, size)
		r.add(size, oursCreate, s.ours(fmt.Sprintf("%d create", size), append([]string{"apply"}, s.names...)...))
	}
	return s
}

// idle times each other way of finding that there is nothing to do.
func (r *results) idle(s *setting) {
	const none = "(?i)no changes"
	size, one := len(s.names), s.names[0]
	r.add(size, roleAll, s.play("role.yml"))
	r.add(size, oursOne, s.ours(none, "plan", one))
	r.add(size, oursAll, s.ours(none, append([]string{"plan"}, s.names...)...))
	if size > *peers {
		return
	}
	r.add(size, tofuOne, s.tofu(none, "plan", fmt.Sprintf("-target=module.vm[%q]", one)))
	r.add(size, tofuAll, s.tofu(none, "plan"))
	if *core == "2.20" {
		r.add(size, moduleOne, s.play("module.yml", "--limit", one))
	}
}

func (r *results) wall(key row) float64 {
	return median(r.samples[key], func(s sample) time.Duration { return s.wall }).Seconds()
}

func (r *results) print(smallest int) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer w.Flush()
	slices.SortStableFunc(r.order, func(a, b row) int { return a.size - b.size })
	fmt.Fprintln(w, "\nVMs\tRun\tTimes\tMedian s\tCPU s\tOwn CPU s\tOwn peak MB\tRequests")
	for _, key := range r.order {
		all := r.samples[key]
		fmt.Fprintf(w, "%d\t%s\t%d\t%.2f\t%.2f\t%.2f\t%d\t%d\n", key.size, key.name, len(all), r.wall(key),
			median(all, func(s sample) time.Duration { return s.cpu }).Seconds(), median(all, func(s sample) time.Duration { return s.ownCPU }).Seconds(),
			median(all, func(s sample) int { return s.ownPeak })/1000, median(all, func(s sample) int { return s.requests }))
	}
	fmt.Fprintln(w, "\nVMs\tRatio of medians\t")
	against := map[string]string{
		roleOne: emptyOne, moduleOne: roleOne, roleAll: tofuAll, tofuOne: oursOne, tofuAll: oursAll, tofuCreate: oursCreate,
	}
	for _, key := range r.order {
		if other := (row{key.size, against[key.name]}); r.samples[other] != nil {
			fmt.Fprintf(w, "%d\t%s / %s\t%.2f\n", key.size, key.name, other.name, r.wall(key)/r.wall(other))
		}
		if key.name == roleOne && key.size != smallest {
			fmt.Fprintf(w, "%d\t%s / the same of %d\t%.2f\n", key.size, key.name, smallest, r.wall(key)/r.wall(row{smallest, roleOne}))
		}
	}
}
