package walk_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const (
	runsInAWalk = 10
	mostHosts   = 5
)

// The calls at which a mishap is likely to strike, by what a run has to do.
var (
	inCreate  = []string{"create", "create", "start"}
	inLive    = []string{"config", "list"}
	inRestart = []string{"config", "shutdown", "shutdown", "start", "start"}
	inDestroy = []string{"shutdown", "destroy", "destroy"}
	inReplace = []string{"destroy", "create", "start"}
	inRebuild = []string{"shutdown", "config", "config#2", "config#3", "config#4", "config#5", "start", "start#2"}
	inCarry   = []string{
		"create", "shutdown", "reassign", "destroy", "create#2", "reassign#2", "config", "destroy#2", "start",
	}
	inRevert = []string{"config", "shutdown", "start", "shutdown#2", "config#2", "config#2", "start#2", "start#2"}
)

// dice draws a walk's steps from its seed alone, so it never learns how a run went.
type dice struct {
	*rand.Rand
	steps  []step
	runs   int
	added  int
	hosts  []string
	broken []string
	onFile bool
}

// An episode is a few steps that belong together. Single steps drawn evenly would seldom
// line up an edit, a run for that host, and a mishap at a call that this run makes.
var episodes = []func(*dice){
	(*dice).live, (*dice).restart, (*dice).restart, (*dice).deferRestart, (*dice).deferRestart,
	(*dice).breakBoot, (*dice).breakBoot, (*dice).create, (*dice).create, (*dice).destroy, (*dice).replace,
	(*dice).vanish, (*dice).meddle, (*dice).meddle,
	(*dice).rebuild, (*dice).rebuild, (*dice).carry, (*dice).carry, (*dice).revert, (*dice).revert, (*dice).undoDetach,
}

func draw(seed uint64) []step {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 0))}
	if seed > crowdSeeds {
		return d.crowdedWalk(seed%2 == 1)
	}
	d.say("add", d.newHost(), d.newHost(), d.newHost())
	d.say("apply")
	for d.runs < runsInAWalk {
		pick(d, episodes)(d)
	}
	return d.steps
}

func pick[T any](d *dice, from []T) T { return from[d.IntN(len(from))] }

func (d *dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d *dice) say(words ...string) {
	d.steps = append(d.steps, strings.Fields(strings.Join(words, " ")))
}

func (d *dice) newHost() string {
	host := string(rune('a' + d.added))
	d.added++
	d.hosts = append(d.hosts, host)
	return host
}

// some returns at least n hosts, as words.
func (d *dice) some(n int) string {
	hosts := slices.Clone(d.hosts)
	d.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	hosts = hosts[:n+d.IntN(len(hosts)-n+1)]
	slices.Sort(hosts)
	return strings.Join(hosts, " ")
}

// run draws a run from either control node.
func (d *dice) run(words ...string) {
	d.runs++
	if d.oneIn(2) {
		words = append(words, "node=2")
	}
	if d.oneIn(6) {
		words = append(words, "max-down=2")
	}
	d.say(words...)
}

// mishap returns the options of a mishap at one of these calls or at any call, or else none.
func (d *dice) mishap(calls []string) string {
	if d.oneIn(5) {
		return ""
	}
	kind, at := pick(d, slices.Sorted(maps.Keys(mishaps))), pick(d, calls)
	if d.oneIn(3) {
		kind = pick(d, []string{"kill-before", "kill-after"})
	}
	if d.oneIn(5) {
		at = fmt.Sprint(1 + d.IntN(40))
	}
	if d.onFile && kind == "cut-database" {
		kind = "kill-after"
	}
	return fmt.Sprintf("mishap=%s at=%s", kind, at)
}

// meanwhile draws what may happen to a host before its unfinished work is taken up again.
func (d *dice) meanwhile(host string) {
	for range d.IntN(3) {
		d.interfere(host)
	}
}

func (d *dice) interfere(host string) {
	switch verb := pick(d, []string{"rename", "rename-server", "rename-block", "move", "move", "stop", "tofu"}); verb {
	case "rename":
		d.run(verb, host)
	case "tofu":
		d.runs++
		d.say(verb)
	case "move", "stop":
		d.say(verb, host)
	default:
		d.say(verb)
	}
}

// followUp draws a run for the same hosts, for others, for all, or none.
func (d *dice) followUp(hosts string) {
	if !d.oneIn(4) {
		d.run("apply", pick(d, []string{hosts, hosts, d.some(1), ""}))
	}
}

func (d *dice) meddle() {
	host := pick(d, d.hosts)
	d.interfere(host)
	d.run("apply", host, d.mishap([]string{"list"}))
}

func (d *dice) live() {
	hosts := d.some(1)
	d.say("tag", hosts)
	d.run("apply", hosts, d.mishap(inLive))
}

func (d *dice) restart() {
	hosts := d.some(2)
	d.say(pick(d, []string{"cores", "dns"}), hosts)
	d.run("apply", pick(d, []string{hosts, hostOf(hosts)}), d.mishap(inRestart))
	d.meanwhile(hostOf(hosts))
	d.followUp(hosts)
}

func (d *dice) deferRestart() {
	hosts := d.some(1)
	d.say(pick(d, []string{"cores", "dns"}), hosts)
	d.run("apply", hosts, "restart=defer")
	d.interfere(hostOf(hosts))
	d.meanwhile(hostOf(hosts))
	d.run("apply", hosts, d.mishap([]string{"shutdown", "start"}))
}

// breakBoot makes a change after which VMs do not boot or, if one is out, repairs it.
func (d *dice) breakBoot() {
	if len(d.broken) > 0 {
		d.repair()
		return
	}
	hosts := d.some(2)
	d.broken = strings.Fields(hosts)
	first := pick(d, d.broken)
	d.say("break", hosts)
	d.run("apply", first, pick(d, []string{"", d.mishap(inRestart)}))
	d.meanwhile(first)
	d.run("apply", pick(d, []string{hosts, ""}))
	if d.oneIn(2) {
		d.run("apply", hosts, "allow="+first+":down")
	}
	if d.oneIn(2) {
		d.repair()
	}
}

func (d *dice) repair() {
	d.say("repair", strings.Join(d.broken, " "))
	d.broken = nil
	d.run("apply", pick(d, []string{"", d.mishap(inRestart)}))
}

func (d *dice) create() {
	if len(d.hosts) == mostHosts {
		return
	}
	host := d.newHost()
	d.say("add", host)
	d.run("apply", host, d.mishap(inCreate))
	if d.oneIn(3) {
		d.runs++
		d.say("tofu")
	}
	d.meanwhile(host)
	d.followUp(host)
}

// leaver takes a host out of all later episodes. Two always stay, since the limit on guests that are down needs two.
func (d *dice) leaver() (host string, ok bool) {
	if len(d.hosts) <= 2 {
		return "", false
	}
	host = pick(d, d.hosts)
	d.hosts = slices.DeleteFunc(d.hosts, func(other string) bool { return other == host })
	return host, true
}

func (d *dice) destroy() {
	host, ok := d.leaver()
	if !ok {
		return
	}
	d.say("drop", host)
	if d.oneIn(3) {
		d.run(pick(d, []string{"apply", "destroy " + host}))
	}
	consent := "allow=" + host + ":destroy"
	d.run("destroy", host, consent, d.mishap(inDestroy))
	if !d.oneIn(3) {
		d.say("squat", host)
	}
	d.run("destroy", host, consent)
}

func (d *dice) replace() { d.replaceWith("", inReplace) }

// carry is a replace that keeps the data disk.
func (d *dice) carry() { d.replaceWith(" keep="+dataDrive, inCarry) }

func (d *dice) replaceWith(options string, calls []string) {
	host := pick(d, d.hosts)
	d.say("renumber", host)
	if d.oneIn(3) {
		d.run("apply", pick(d, []string{host, ""}))
	}
	consent := "allow=" + host + ":replace" + options
	d.run("apply", host, consent, d.mishap(calls))
	if d.oneIn(3) {
		d.say("squat", host)
	}
	d.meanwhile(host)
	d.run("apply", host, consent)
}

// rebuild runs one command twice, with a mishap the first time. If that run succeeds, the second rebuilds again.
func (d *dice) rebuild() {
	if len(d.broken) > 0 {
		d.repair()
	}
	hosts := d.some(1)
	command := []string{"rebuild", hosts, pick(d, []string{"", "keep=" + dataDrive, "keep=" + dataDrive})}
	for host := range strings.FieldsSeq(hosts) {
		command = append(command, "allow="+host+":rebuild")
	}
	if d.oneIn(3) {
		d.say("cores", hosts)
	}
	d.run(strings.Join(command, " "), d.mishap(inRebuild))
	d.meanwhile(hostOf(hosts))
	if d.oneIn(4) {
		d.run(strings.Join(command, " "), d.mishap(inRebuild))
	}
	d.run(command...)
}

// revert makes a change on which VMs do not start, or do not boot, and in the end takes it out again.
func (d *dice) revert() {
	if len(d.broken) > 0 {
		d.repair()
	}
	hosts, verb, option := d.some(1), "overload", ""
	if d.oneIn(2) {
		verb, option = "break", "on-failure=revert"
	}
	d.say(verb, hosts)
	d.run("apply", hosts, option, d.mishap(inRevert))
	if d.oneIn(2) {
		d.say(pick(d, []string{"move " + hostOf(hosts), "rename-server", "rename-block"}))
	}
	d.run("apply", hosts, option)
	d.say("repair", hosts)
	d.followUp(hosts)
}

func (d *dice) undoDetach() {
	host := pick(d, d.hosts)
	d.say("detach", host)
	d.run("apply", host, "allow="+host+":detach", d.mishap([]string{"config"}))
	d.meanwhile(host)
	d.say("attach", host)
	d.run("apply", host, d.mishap([]string{"config"}))
	d.run("apply", host)
}

// vanish has a guest removed by hand, and perhaps another made in its place.
func (d *dice) vanish() {
	host := pick(d, d.hosts)
	d.say("remove", host)
	if d.oneIn(2) {
		d.say("squat", host)
	}
	d.run("apply", host)
	d.say("recover", host)
	consent := "allow=" + host + ":recreate"
	d.run("apply", host, consent, d.mishap(inCreate))
	d.say("apply", host, consent) // or else every later run for it might be refused
}

func TestTheFixedSeedsDrawEveryKindOfStep(t *testing.T) {
	wanted := []string{
		"node=2", "restart=defer", "max-down=2", ":down", ":destroy", ":replace",
		":replace keep=", " keep=" + dataDrive + " allow=", "on-failure=revert",
	}
	for verb := range maps.Keys(verbs) {
		wanted = append(wanted, "; "+verb+" ")
	}
	for kind := range maps.Keys(mishaps) {
		wanted = append(wanted, "mishap="+kind+" ")
	}
	var drawn []step
	for _, seed := range slices.Concat(fixedSeeds, fixedCrowdSeeds) {
		drawn = append(drawn, draw(seed)...)
	}
	text := "; " + strings.ReplaceAll(formatSteps(drawn), ";", " ;") + " "
	for _, words := range wanted {
		if !strings.Contains(text, words) {
			t.Errorf("no fixed seed draws %q", words)
		}
	}
}
