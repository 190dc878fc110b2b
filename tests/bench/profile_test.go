package bench

import (
	"context"
	"runtime/pprof"
	"strconv"
	"testing"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/request"
	"fleet.vms/internal/run"
)

// BenchmarkInProcess makes the same runs inside the test, for -cpuprofile and
// -memprofile. The label "run" tells them from each other and from the simulator.
//
//	go test ./tests/bench -run '^$' -bench InProcess -sizes 200 -cpuprofile cpu.out
func BenchmarkInProcess(b *testing.B) {
	for _, size := range numbers(b, *sizes) {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			s := newSetting(b, size)
			for name, value := range s.Env {
				b.Setenv(name, value)
			}
			apply := func(b *testing.B, names []string, changes int) {
				req := request.Defaults()
				req.RepoURL, req.VarFile, req.NoInventory = "file://"+s.ConfigDir, s.VarFile, true
				for _, name := range names {
					req.Hosts = append(req.Hosts, fleet.Host{Name: name, VM: name})
				}
				pprof.Do(b.Context(), pprof.Labels("run", b.Name()), func(ctx context.Context) {
					if res := run.Run(ctx, req, nil); len(res.Errors) > 0 || len(res.Changes) != changes {
						b.Fatalf("want %d changes: %s", changes, res.Msg)
					}
				})
			}
			apply(b, s.names, size)
			for name, names := range map[string][]string{"one": s.names[:1], "all": s.names} {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						apply(b, names, 0)
					}
				})
			}
		})
	}
}
