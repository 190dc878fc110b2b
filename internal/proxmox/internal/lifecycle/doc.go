// Package lifecycle stands between the engine and the provider's VMs and
// containers, so that a run may die at any moment and lose nothing. It alters
// what the provider is sent (a chosen VMID, a skipped agent wait, a deferred
// restart, disks paired by interface) and restores what comes back: the state
// holds what OpenTofu would have stored, and the rest is in the journal.
//
// It keeps three rules:
//
//  1. An operation is on record before the first write for it.
//  2. An operation is closed only on seeing what became of its own guest.
//  3. Until Prepare, nothing is written: the adapter has no way to the journal before that.
//
// # Follow one restart
//
// Suppose that a user changes the cores of a running VM from 4 to 8.
//
//  1. The action plugin finds the hosts at the task, and starts the binary once for all of them.
//  2. The engine has the provider read the guest, and plans an update.
//  3. Inspect (proxmox/inspect.go) looks cores up in impact/table.go, and checks that the node has enough CPUs.
//  4. Judge (fleet/judge.go) accepts the restart, unless vms_restart is refuse.
//  5. The supervisor (run/supervisor.go) waits until fewer than vms_max_down guests are down.
//  6. update.go records the update and the restart in the journal. The provider then writes the setting
//     and restarts the guest, under a permit (proxmox/permits.go).
//  7. When the guest is back, both operations are closed and the state is saved.
//
// If the run dies in step 6, the next plan may show no change. standing.go then compares the journal with the guest,
// and finds that the restart is still owed.
//
// A rebuild (rebuild.go) is such a restart, with a swap of volumes while the guest is off. The engine plans nothing
// for it: only its review.Item knows. A carry (carry.go) takes kept disks over a replace, and a revert (revert.go)
// puts old settings back. While one of these three is open, the journal is in format 2, which 0.1.0 refuses.
package lifecycle
