// Package guards holds the tests of what a run refuses before its first write,
// through the real binary and the real provider.
package guards
