// Package impacttest holds the tests that judge the impact tables by the real
// provider: each row is applied to a simulated guest, and what the plan said
// is compared with what that guest felt.
package impacttest
