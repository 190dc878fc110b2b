package guest

import "time"

// usualStopTimeout is the provider's default for timeout_stop_vm, in seconds.
const usualStopTimeout = 300

// Grace returns how long a VM gets to shut down where the provider would cut its power, as it does with no agent.
// That is 0 unless timeout_stop_vm was raised above timeout_shutdown_vm: the provider waits no longer than the former.
func Grace(vm Value) time.Duration {
	shutdown := vm.Get("timeout_shutdown_vm").Int()
	if vm.Get("timeout_stop_vm").Int() <= max(shutdown, usualStopTimeout) {
		return 0
	}
	return time.Duration(shutdown) * time.Second
}
