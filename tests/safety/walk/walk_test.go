// Package walk_test takes a fleet through a random sequence of edits, runs, accidents and turns of tofu,
// and checks after each step the promises that outlast a run. It sees only what an operator could:
// the requests and guests in Proxmox, exit codes and messages, and the state.
//
// A seed fixes the steps. It does not fix the order of parallel calls or runs, so a replay may differ in that.
// The verbs of FLEET_WALK_STEPS are in steps_test.go, and the mishaps in mishaps_test.go.
// A failure prints its seed and its steps, and either replays it:
//
//	FLEET_WALK_SEED=26 go test -v ./tests/safety/walk
//	FLEET_WALK_STEPS='add a b; apply; cores a b; apply a mishap=kill-before at=start' go test -v ./tests/safety/walk
package walk_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

const (
	seedVariable  = "FLEET_WALK_SEED"  // seeds to walk, with commas between them
	stepsVariable = "FLEET_WALK_STEPS" // steps to play, as a failure prints them
	wholeSeeds    = 60

	// The seeds above this one draw runs side by side: the odd ones on a file, and the even ones on Postgres.
	crowdSeeds      = 1000
	wholeCrowdSeeds = 30
)

// fixedSeeds between them draw every kind of step. Choose them anew when the drawing changes.
var fixedSeeds = []uint64{68, 99, 121, 133}

// fixedCrowdSeeds do so for runs side by side. They have their turns, one to a commit.
var fixedCrowdSeeds = []uint64{1001, 1003, 1004, 1006}

func TestWalk(t *testing.T) {
	if text := os.Getenv(stepsVariable); text != "" {
		play(t, parseSteps(text))
		return
	}
	for _, seed := range seeds(t) {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("Replay with: %s=%d go test ./tests/safety/walk", seedVariable, seed)
				}
			})
			play(t, draw(seed))
		})
	}
}

func seeds(t *testing.T) []uint64 {
	var chosen []uint64
	switch text := os.Getenv(seedVariable); {
	case text != "":
		for word := range strings.SplitSeq(text, ",") {
			seed, err := strconv.ParseUint(word, 10, 64)
			if err != nil {
				t.Fatalf("%s takes numbers with commas between them: %v", seedVariable, err)
			}
			chosen = append(chosen, seed)
		}
	case testkit.Whole():
		for seed := range uint64(wholeSeeds) {
			chosen = append(chosen, seed+1)
		}
		for seed := range uint64(wholeCrowdSeeds) {
			chosen = append(chosen, crowdSeeds+seed+1)
		}
	default:
		chosen = slices.Clone(fixedSeeds)
		for i, seed := range fixedCrowdSeeds {
			if testkit.InTurn(i, len(fixedCrowdSeeds)) {
				chosen = append(chosen, seed)
			}
		}
	}
	return chosen
}

// play takes the steps until one breaks a promise, and then lets the fleet converge.
func play(t *testing.T, steps []step) {
	w := newWalk(t, steps[0])
	var taken []step
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The steps so far, to play again or to shorten:\n%s='%s'", stepsVariable, formatSteps(taken))
		}
	})
	for _, s := range steps {
		taken = append(taken, s)
		w.take(s)
	}
	w.converge()
}
