// Package compare holds the product to the real tofu: function by function,
// scenario by scenario, and on generated configurations. The format of a
// scenario is described in testdata/README.md.
package compare
