package guest

import "time"

// In seconds: the provider's default for timeout_stop_vm, and what Proxmox may need to cut the power after all.
const (
	usualStopTimeout = 300
	stopMargin       = 60
)

// Grace returns how long a VM gets to shut down where the provider would cut its power, as it does with no agent.
// That is 0 unless timeout_stop_vm was raised to outlast the shutdown: the provider waits no longer than that.
func Grace(vm Value) time.Duration {
	shutdown, stop := vm.Get("timeout_shutdown_vm").Int(), vm.Get("timeout_stop_vm").Int()
	if stop <= usualStopTimeout || stop < shutdown+stopMargin {
		return 0
	}
	return time.Duration(shutdown) * time.Second
}
