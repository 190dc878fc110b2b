package review

// Difference is one attribute that changes, or one device that comes or goes.
type Difference struct {
	Attribute     string // as in cores, scsi1.size or net1
	Before, After any    // whole, as package plain gives values; nil where there is none
	Impact        Impact // of this difference alone
	Source        Source
	Overwrites    bool // it is an edit, of a value that has drifted too
}

// Source says where a difference comes from.
type Source string

// The sources. Their names are part of the result.
const (
	Edit  Source = "edit"  // the configuration, or the run, asks for what the state does not have
	Drift Source = "drift" // the object is not as the state has it, and the plan puts it back
)
