package ansible

import (
	"io"

	"fleet.vms/internal/fault"
)

// Crashed answers for a module or a plugin's request whose run has crashed: the task fails with f.
func Crashed(f *fault.Fault, stdout io.Writer) { write(stdout, moduleAnswer(refusal(f))) }
