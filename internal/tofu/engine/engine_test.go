package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

// chain is b, which depends on a. Both are replaced when the version changes.
func chain(version int, lifecycle string) string {
	return fmt.Sprintf(`
resource "thing" "a" { triggers_replace = %d }
resource "thing" "b" {
  triggers_replace = thing.a.id
  lifecycle { %s }
}`, version, lifecycle)
}

func TestThingsAreTakenApartInTheReverseOfTheirMaking(t *testing.T) {
	b := newBed(t)
	b.apply(chain(1, ""))
	b.wantCalls("create a", "create b")
	b.apply(chain(2, ""))
	b.wantCalls("destroy b", "destroy a", "create a", "create b")
	b.apply(chain(3, "create_before_destroy = true"))
	b.wantCalls("create a", "create b", "destroy b", "destroy a")
	b.apply("")
	b.wantCalls("destroy b", "destroy a")
}

func TestWhatLeavesOutlivesTheOldObjectThatUsedIt(t *testing.T) {
	b := newBed(t)
	b.apply(chain(1, ""))
	b.apply("resource \"thing\" \"b\" {\n lifecycle { create_before_destroy = true }\n}")
	b.wantCalls("create b", "destroy b", "destroy a")
}

func TestAFailedDestroyLeavesADeposedObjectForTheNextRun(t *testing.T) {
	b := newBed(t)
	b.apply(chain(1, "create_before_destroy = true"))
	b.broken = []string{"destroy b"}
	b.apply(chain(2, "create_before_destroy = true"))
	b.wantCalls("create a", "create b", "destroy b")
	b.broken = nil
	b.apply(chain(2, "create_before_destroy = true"))
	b.wantCalls("destroy b", "destroy a")
	if got := len(b.state.Objects()); got != 2 {
		t.Errorf("the state has %d objects, want 2", got)
	}
}

func TestAFailureStopsOnlyWhatDependsOnItAndWhatGoesLast(t *testing.T) {
	b := newBed(t)
	b.broken, b.last = []string{"create a"}, "home"
	_, failed := b.apply(chain(1, "") + "\nresource \"thing\" \"other\" {}\nresource \"thing\" \"home\" {}")
	slices.Sort(b.calls)
	b.wantCalls("create a", "create other")
	if len(failed) != 3 || errors.As(failed["a"], &Skipped{}) || !errors.As(failed["b"], &Skipped{}) ||
		!errors.As(failed["home"], &Skipped{}) {
		t.Errorf("got %v", failed)
	}
	if o := b.state.Objects()[0]; o.Addr.Resource.Name != "a" || !o.Tainted {
		t.Errorf("what the failed create returned must be stored as tainted: %+v", o)
	}
}

func TestAFailedRefreshFailsItsDependentsAndKeepsTheObject(t *testing.T) {
	b := newBed(t)
	b.apply(chain(1, ""))
	b.broken = []string{"refresh a"}
	p, _ := b.apply(chain(2, "") + "\nresource \"thing\" \"other\" {}")
	b.wantCalls("create other")
	if len(p.Failures) != 2 || len(b.state.Objects()) != 3 {
		t.Errorf("got the failures %v and %d objects", p.Failures, len(b.state.Objects()))
	}
}

const hosts = `
resource "thing" "shared" {}
resource "thing" "vm_db" { input = "%s" }
resource "thing" "vm_web" { input = [thing.shared.id, try(thing.vm_db.output, "swallowed")] }
`

func TestAnotherHostAnswersFromTheState(t *testing.T) {
	b := newBed(t)
	b.foreign = "vm_"
	p, _ := b.apply(fmt.Sprintf(hosts, "old"), "vm_web")
	b.wantCalls("create shared")
	if len(p.Failures) != 1 || !strings.Contains(p.Failures[0].Err.Error(), "vm_db is needed") {
		t.Fatalf("a VM that does not exist must fail the host that needs it: %v", p.Failures)
	}
	b.apply(fmt.Sprintf(hosts, "old"), "vm_db")
	p, _ = b.apply(fmt.Sprintf(hosts, "new"), "vm_web")
	b.wantCalls("create vm_web")
	web, _ := addr.ParseInstance("terraform_data.vm_web")
	if stored := string(b.state.Get(web).Attributes); !strings.Contains(stored, `"old"`) ||
		p.Changes[0].NeededBy != web.String() {
		t.Errorf("stored %s; shared is needed by %q", stored, p.Changes[0].NeededBy)
	}
}

func TestWhatLeftOutsideTheTargetsIsOnlyAnOrphan(t *testing.T) {
	const text = `resource "thing" "vm" { for_each = toset([%s]) }`
	b := newBed(t)
	b.apply(fmt.Sprintf(text, `"a", "b"`))
	p, _ := b.apply(fmt.Sprintf(text, `"a"`), `vm["a"]`)
	b.wantCalls()
	if len(p.Orphans) != 1 {
		t.Errorf("got the strays %v", p.Orphans)
	}
	b.apply(fmt.Sprintf(text, `"a"`), `vm["b"]`)
	b.wantCalls(`destroy vm["b"]`)
}

func TestAMoveIsStoredWhole(t *testing.T) {
	b := newBed(t)
	b.apply(`resource "thing" "old" { count = 2 }`)
	b.apply("resource \"thing\" \"new\" { count = 2 }\nmoved {\n from = thing.old\n to = thing.new\n}", "new[0]")
	b.wantCalls()
	if objects := b.state.Objects(); len(objects) != 2 || slices.ContainsFunc(objects, func(o *state.Object) bool {
		return o.Addr.Resource.Name != "new"
	}) {
		t.Errorf("got %v", objects)
	}
}

func TestWhatIsNotSupportedIsRefusedOnlyIfNeeded(t *testing.T) {
	for want, text := range map[string]string{
		"a remote-exec provisioner": "resource \"thing\" \"x\" {\n provisioner \"remote-exec\" {}\n}",
		"This kind of module source": "module \"m\" { source = \"a/b/c\" }\nresource \"thing\" \"x\" { input = " +
			"module.m.out }",
	} {
		b := newBed(t)
		text = "resource \"thing\" \"plain\" {}\n" + text
		if _, err := b.plan(text, "x"); err == nil || !strings.Contains(err.Error(), want) ||
			!strings.Contains(err.Error(), "main.tf line") {
			t.Errorf("got %v, want %q and its line", err, want)
		}
		b.apply(text, "plain")
		b.wantCalls("create plain")
	}
}
