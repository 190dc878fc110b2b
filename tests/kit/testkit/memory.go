package testkit

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Worker returns the child that runs the same program as pid, as fleet-vms has one, or else pid. It needs Linux.
func Worker(pid int) int {
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	var children []byte
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, thread := range threads {
		own, _ := os.ReadFile(thread)
		children = append(children, own...)
	}
	for child := range strings.FieldsSeq(string(children)) {
		if its, _ := os.Readlink("/proc/" + child + "/exe"); its == program && strings.Contains(program, "fleet-vms") {
			pid, _ = strconv.Atoi(child)
		}
	}
	return pid
}

var peakPattern = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// PeakKB returns the most memory that a process has had so far, without its children's. It is 0 once the process has
// ended, and on any system but Linux.
func PeakKB(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	found := peakPattern.FindSubmatch(status)
	if found == nil {
		return 0
	}
	peak, _ := strconv.Atoi(string(found[1]))
	return peak
}
