package walk_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const runsInACrowdedWalk = 13

// job is one run of a crowd, before it has its mishap.
type job struct {
	command string
	calls   []string // where a mishap is likely to strike
}

// crowdedWalk draws mostly runs side by side, the first of them on an empty state.
func (d *dice) crowdedWalk(file bool) []step {
	if d.onFile = file; file {
		d.say(onFile)
	}
	a, b, c, last := d.newHost(), d.newHost(), d.newHost(), d.newHost()
	d.say("add", a, b, c, last)
	d.crowd([]job{{"apply " + a, inCreate}, {"apply " + b + " " + c, inCreate}, {"apply " + last, inCreate}})
	for d.runs < runsInACrowdedWalk {
		if d.oneIn(5) {
			pick(d, episodes)(d)
		} else {
			d.mixedCrowd()
		}
	}
	return d.steps
}

// mixedCrowd gives two or three hosts a job each. It has one rebuild at most, as the walk keeps only one open.
func (d *dice) mixedCrowd() {
	if len(d.broken) > 0 {
		d.repair()
	}
	hosts := slices.Clone(d.hosts)
	d.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	kinds := []string{"tag", "cores", "cores", "dns", "break", "create", "replace", "carry", "rebuild", "destroy"}
	d.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	var jobs []job
	for i, host := range hosts[:min(len(hosts), 2+d.IntN(2))] {
		jobs = append(jobs, d.job(kinds[i], host))
	}
	d.crowd(jobs)
	if len(d.broken) > 0 {
		d.repair()
	}
}

// job draws the edit that gives a run something to do, and returns that run.
func (d *dice) job(kind, host string) job {
	keep := " keep=" + dataDrive
	switch {
	case kind == "create" && len(d.hosts) < mostHosts:
		host = d.newHost()
		d.say("add", host)
		return job{"apply " + host, inCreate}
	case kind == "destroy" && len(d.hosts) > 2:
		d.hosts = slices.DeleteFunc(d.hosts, func(other string) bool { return other == host })
		d.say("drop", host)
		return job{fmt.Sprintf("destroy %[1]s allow=%[1]s:destroy", host), inDestroy}
	case kind == "replace":
		d.say("renumber", host)
		return job{fmt.Sprintf("apply %[1]s allow=%[1]s:replace", host), inReplace}
	case kind == "carry":
		d.say("renumber", host)
		return job{fmt.Sprintf("apply %[1]s allow=%[1]s:replace", host) + keep, inCarry}
	case kind == "rebuild":
		return job{fmt.Sprintf("rebuild %[1]s allow=%[1]s:rebuild", host) + pick(d, []string{"", keep}), inRebuild}
	case kind == "break":
		d.broken = []string{host}
	case kind == "tag":
		d.say(kind, host)
		return job{"apply " + host, []string{"config"}}
	case kind != "dns":
		kind = "cores"
	}
	d.say(kind, host)
	return job{"apply " + host, inRestart}
}

// crowd makes the jobs side by side, perhaps with runs that overlap them, and then again those that had a mishap.
func (d *dice) crowd(jobs []job) {
	own := len(jobs)
	if !d.oneIn(3) {
		jobs = append(jobs, job{"apply " + pick(d, []string{"", d.some(1), d.some(2)}), inRestart})
	}
	if d.oneIn(2) {
		jobs = append(jobs, job{command: "plan " + pick(d, []string{"", d.some(1)})})
	}
	var runs, reruns []string
	maxDown := pick(d, []string{"", "", " max-down=2"})
	restarted := d.onFile // The database restarts once at most, and a file never.
	for i, j := range jobs {
		mishap := ""
		if j.calls != nil && d.oneIn(3) {
			mishap = d.crowdMishap(j.calls, !restarted)
			restarted = restarted || strings.Contains(mishap, restartDatabase)
		}
		runs = append(runs, j.command+maxDown+pick(d, []string{"", " node=2"})+mishap)
		if i < own && mishap != "" {
			reruns = append(reruns, j.command)
		}
	}
	d.Shuffle(len(runs), func(i, j int) { runs[i], runs[j] = runs[j], runs[i] })
	if d.oneIn(2) {
		runs[len(runs)-1] += fmt.Sprint(" after=", 1+d.IntN(40))
	}
	d.sideBySide(runs)
	if restarted && !d.onFile {
		reruns = nil
		for _, j := range jobs[:own] {
			reruns = append(reruns, j.command)
		}
	}
	d.sideBySide(reruns)
}

func (d *dice) sideBySide(runs []string) {
	d.runs += len(runs)
	if len(runs) > 0 {
		d.say("together", strings.Join(runs, " + "))
	}
}

func (d *dice) crowdMishap(calls []string, database bool) string {
	kind, at := pick(d, []string{"kill-before", "kill-after", "kill-after", "terminate", "lose-answer"}), pick(d, calls)
	if d.oneIn(3) {
		kind, at = "kill-after", fmt.Sprint(1+d.IntN(70))
	}
	if database && d.oneIn(3) {
		kind = restartDatabase
	}
	return fmt.Sprintf(" mishap=%s at=%s", kind, at)
}

func TestTheFixedSeedsDrawEveryKindOfCrowd(t *testing.T) {
	var crowds []string
	for _, seed := range fixedCrowdSeeds {
		for _, s := range draw(seed) {
			if s.verb() == "together" && len(s.runs()) > 1 {
				crowds = append(crowds, s.String())
			}
		}
	}
	text := strings.Join(crowds, " ; ") + " "
	for _, words := range []string{
		" plan ", " destroy ", " rebuild ", ":replace ", ":replace keep=", " apply + ", "max-down=2", "after=",
		"kill-before", "kill-after", "terminate", restartDatabase,
	} {
		if !strings.Contains(text, words) {
			t.Errorf("no fixed seed draws %q among runs side by side", words)
		}
	}
}
