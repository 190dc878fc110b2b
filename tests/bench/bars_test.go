package bench

import (
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
)

// The sizes of fleet for which the bars are set.
const (
	small = 10
	large = 200
)

// bar is a figure with the most that it may be.
type bar struct {
	name   string
	most   float64
	digits int
	rows   []row // the runs that the figure needs
	figure func(*results, []row) float64
}

var bars = []bar{
	{"The role for 1 host of 10, to an empty play", 1.9, 2, []row{{small, roleOne}, {small, emptyOne}}, ratio},
	{"The role for 1 host of 200, to 1 of 10", 1.15, 2, []row{{large, roleOne}, {small, roleOne}}, ratio},
	{"The role for 1 host of 200 in flat blocks, to the starter", 1.3, 2, []row{{large, flatOne}, {large, roleOne}}, ratio},
	{"The role for 200 hosts, to tofu plan", 0.45, 2, []row{{large, roleAll}, {large, tofuAll}}, ratio},
	{"Requests that reach Proxmox, 200 VMs", 1250, 0, []row{{large, roleAll}}, mostRequests},
	{"Our own peak MB, 200 VMs", 100, 0, []row{{large, oursAll}, {large, oursCreate}}, mostMemory},
}

func ratio(r *results, rows []row) float64 { return r.wall(rows[0]) / r.wall(rows[1]) }

func mostRequests(r *results, rows []row) float64 {
	return r.highest(rows, func(s sample) int { return s.requests })
}

func mostMemory(r *results, rows []row) float64 {
	return r.highest(rows, func(s sample) int { return s.ownPeak }) / 1000
}

func (r *results) highest(rows []row, of func(sample) int) float64 {
	most := 0
	for _, key := range rows {
		for _, s := range r.samples[key] {
			most = max(most, of(s))
		}
	}
	return float64(most)
}

// printBars fails nothing: on a busy machine a ratio may miss its bar.
func (r *results) printBars() {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintln(w, "\nFigure\tAt most\tMeasured\t")
	for _, b := range bars {
		if slices.ContainsFunc(b.rows, func(key row) bool { return r.samples[key] == nil }) {
			fmt.Fprintf(w, "%s\t%g\t\tnot run\n", b.name, b.most)
			continue
		}
		figure, verdict := b.figure(r, b.rows), "met"
		if figure > b.most {
			verdict = "MISSED"
		}
		fmt.Fprintf(w, "%s\t%g\t%.*f\t%s\n", b.name, b.most, b.digits, figure, verdict)
	}
}
